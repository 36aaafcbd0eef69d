// The live workers, and the kinds whose jobs wait for one.
import { get } from './api.js';
import { h } from './dom.js';
import { count, counted } from './format.js';
import { badge, banner, empty, heading, href, none, note, table } from './parts.js';

/** @import { KindLoad, LiveWorker, Page } from './types.js' */

/** @type {Page} */
export default async function workersPage() {
  /** @type {{workers: LiveWorker[], total: number, kinds: KindLoad[]}} */
  const { workers, total, kinds } = await get('v1/workers');
  const stranded = kinds.filter((kind) => kind.stranded);
  const urgentFirst = kinds.toSorted((a, b) => Number(b.stranded) - Number(a.stranded) || b.waiting - a.waiting || Number(b.remote) - Number(a.remote));
  return () => [
    heading('Workers'),
    stranded.length > 0 && banner('bad', 'No worker.', `No live worker can take the waiting jobs of ${stranded.map((kind) => kind.name).join(', ')}.`),
    workers.length === 0 ? empty('No live worker', 'Workers appear here for as long as they are heard from.') : table(workers, (worker) => worker.name, [
      ['Worker', (worker) => (worker.lambda ? ['Lambda', note('Started as needed')] : h('bdi', {}, worker.name)), 'name'],
      ['Kinds', (worker) => worker.kinds.join(', '), 'wide most'],
    ]),
    total > workers.length && note(`The first ${workers.length} of ${counted(total, 'live worker')}.`),
    table(urgentFirst, (kind) => kind.name, [
      ['Kind', (kind) => h('a', { href: href('jobs', { kind: kind.name }) }, kind.name), 'name'],
      ['Now', standing],
      ['Live workers', (kind) => count(kind.workers), 'number'],
      ['Jobs waiting', (kind) => (kind.remote || kind.waiting ? h('a', { href: href('jobs', { kind: kind.name, state: 'queued' }) }, count(kind.waiting)) : none()), 'number'],
    ]),
    note('Jobs are counted here if they are due, and only a remote or a standing worker can take them. The overview has each whole backlog.'),
  ];
}

/** @param {KindLoad} kind */
function standing({ stranded, workers }) {
  if (stranded) return badge(workers ? 'Needs a standing worker' : 'Waits with no worker', 'bad');
  return badge(workers ? 'Has a worker' : 'No worker', workers ? 'good' : 'plain');
}
