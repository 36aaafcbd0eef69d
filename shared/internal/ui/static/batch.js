// One batch: its lines, its cost, and its providers' batches.
import { batchButtons } from './actions.js';
import { get, path, Problem, request } from './api.js';
import { outcome, progress } from './batches.js';
import { perform } from './dialog.js';
import { h } from './dom.js';
import { count, counted } from './format.js';
import { detail } from './jobs.js';
import {
  button, card, cost, costFacts, details, empty, heading, href, jobLink, none, note, pager, stateBadge, switcher, table, when,
} from './parts.js';

/** @import { Batch, Job, Page, Visit } from './types.js' */

// Up to this many lines are read without taking one of max_streams.
const linesPerRead = 1000;

/** @type {WeakMap<Visit, number>} How many lines a download under way has. */
const downloads = new WeakMap();

/** @type {Page} */
export default async function batchPage(visit) {
  const { id, may, query: { state, cursor, trail } } = visit;
  /** @type {Batch} */
  const batch = await get(path`v1/batches/${id}`);
  /** @type {{jobs: Job[], next_cursor?: string}} */
  const { jobs, next_cursor: next } = await get('v1/jobs', { batch: id, state, cursor, limit: '25' });
  const page = path`batches/${id}`;
  /** @type {[string, number][]} */
  const choices = [['', batch.loaded], ...Object.entries(batch.counts).filter(([name, lines]) => lines || name === state)];
  return () => [
    h('p', {}, h('a', { href: href('batches') }, '← Batches')),
    heading([h('span', { class: 'id' }, id), outcome(batch)], batch.loaded > 0 && downloadButton(visit, batch), may.submit && batchButtons(batch)),
    h('div', { class: 'columns' },
      h('div', { class: 'stack' }, card('Progress', h('div', {}, batch.total || batch.error ? progress(batch) : 'Its lines are being read.')), badLines(batch)),
      card('Details', details([
        ['Tenant', h('bdi', {}, batch.tenant)],
        ['Created', when(batch.created_at)],
        ['Finished', batch.finished_at && when(batch.finished_at)],
        ...costFacts(batch),
        ['Economy', batch.economy && `yes${batch.live_after ? `, and live after ${batch.live_after}` : ''}`],
        ['Callback', batch.callback_url],
      ]))),
    providerBatches(batch),
    batch.loaded > 0 && [
      h('div', { class: 'heading' }, h('h2', {}, 'Lines, the last first'),
        switcher('Lines by state', choices.map(([name, lines]) => [`${count(lines)} ${name || 'in all'}`, href(page, { state: name }), name === (state ?? '')]))),
      jobs.length === 0 ? empty('No line to show', 'None is stored in this state.') : table(jobs, (job) => job.id, [
        ['Line', (job) => jobLink(job.id, { batch: id, state, cursor, trail })],
        jobs.some((job) => job.custom_id) && ['Custom id', (job) => h('bdi', { class: 'clamped' }, job.custom_id), 'text'],
        ['State', (job) => stateBadge(job.state)],
        jobs.some(cost) && ['Cost', (job) => cost(job) || none(), 'number'],
        ['Detail', detail, 'wide half'],
      ]),
      pager(page, { state, cursor }, next),
    ],
  ];
}

/** @param {Batch} batch */
function badLines({ errors }) {
  return errors && card('Bad lines', h('ol', { class: 'attempts' }, errors.map(({ line, field, message }) =>
    h('li', { class: 'bad' }, h('strong', {}, `Line ${count(line)}: `), field && [h('code', {}, field), ' '], message))));
}

/** @param {Batch} batch */
function providerBatches({ provider_batches: parts }) {
  return parts && [h('h2', {}, 'Provider batches'), table(parts, (part) => String(parts.indexOf(part)), [
    ['Provider', (part) => [part.provider, note(part.model)], 'name'],
    ['Its id', (part) => (part.id ? h('code', {}, part.id) : none()), 'text'],
    ['Its state', (part) => part.state],
    ['Answered', (part) => `${count(part.answered)} of ${count(part.lines)}`, 'number'],
    ['Created', (part) => when(part.created_at)],
    ['Trouble', ({ error }) => (error ? [h('code', { class: 'bad' }, error.code), ' ', error.message] : none()), 'wide'],
  ])];
}

/**
 * @param {Visit} visit
 * @param {Batch} batch
 */
function downloadButton(visit, batch) {
  const read = downloads.get(visit);
  const tell = (/** @type {number} */ lines) => {
    downloads.set(visit, lines);
    visit.redraw();
  };
  const download = async () => {
    try {
      // A plain link could not carry the key.
      const url = URL.createObjectURL(await readResults(batch, tell));
      h('a', { href: url, download: `${batch.id}.jsonl` }).click();
      setTimeout(() => URL.revokeObjectURL(url), 60_000);
      return `Downloaded ${counted(batch.loaded, 'line')}${batch.finished_at ? '' : ' of a batch that has not ended'}.`;
    } finally {
      downloads.delete(visit);
      visit.redraw();
    }
  };
  return read === undefined ? button('Download results', () => perform(download)) : button(`Read ${count(read)} of ${count(batch.loaded)}…`, () => {});
}

/**
 * Reads on after a reply that was cut short, so the file is whole or there is none.
 * @param {Batch} batch
 * @param {(lines: number) => void} tell
 */
async function readResults({ id, loaded }, tell) {
  const pieces = [];
  for (let offset = 0; offset < loaded;) {
    tell(offset);
    const response = await request(path`v1/batches/${id}/results?offset=${String(offset)}&limit=${String(Math.min(linesPerRead, loaded - offset))}`);
    // What follows the last line break is a part of a line, or nothing.
    const lines = (await response.text()).split('\n').slice(0, -1);
    const last = JSON.parse(lines.at(-1) ?? '{}');
    if ('next_offset' in last) lines.pop();
    if (lines.length === 0) throw new Problem(0, `nothing was downloaded, since line ${count(offset + 1)} cannot be read: ${last.error?.message ?? 'the answer is empty'}`);
    pieces.push(new Blob([lines.join('\n'), '\n']));
    offset += lines.length;
  }
  return new Blob(pieces, { type: 'application/x-ndjson' });
}
