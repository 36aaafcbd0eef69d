// The list of batches, and how a batch is summed up wherever it is shown.
import { batchButtons } from './actions.js';
import { get } from './api.js';
import { h } from './dom.js';
import { count } from './format.js';
import { badge, cost, empty, heading, href, jobLink, meter, note, pager, stateBadge, table, when } from './parts.js';

/** @import { Batch, Page } from './types.js' */

/** @type {Page} */
export default async function batchesPage({ query: { cursor }, may }) {
  /** @type {{batches: Batch[], next_cursor?: string}} */
  const { batches, next_cursor: next } = await get('v1/batches', { cursor, limit: '25' });
  return () => [
    heading('Batches'),
    batches.length === 0 ? empty('No batches', ['Send JSON Lines to ', h('code', {}, 'POST /v1/batches'), ' to run many jobs as one.'])
      : table(batches, (batch) => batch.id, [
        ['Batch', (batch) => jobLink(batch.id)],
        ['State', outcome],
        may.oversee && ['Tenant', (batch) => h('bdi', { class: 'clamped' }, batch.tenant), 'text'],
        ['Created', (batch) => when(batch.created_at)],
        ['Progress', progress, 'wide'],
        batches.some(cost) && ['Cost', cost, 'number'],
        may.submit && ['Actions', batchButtons, 'buttons'],
      ]),
    pager('batches', { cursor }, next),
  ];
}

/**
 * The API's "done" says only that no line is left to run.
 * @param {Batch} batch
 */
export function outcome({ state, counts: { done, failed }, total }) {
  if (state !== 'done' || done === total) return stateBadge(state);
  if (failed === total) return badge('all failed', 'bad');
  return done ? badge('partly done', 'warn') : badge('none done', failed ? 'bad' : 'plain');
}

/** @param {Batch} batch */
export function progress({ id, counts, total, error }) {
  const { done, failed, cancelled } = counts;
  const parts = Object.entries(counts).filter(([, jobs]) => jobs).flatMap(([state, jobs], i) =>
    [i > 0 && ' · ', h('a', { href: href(`batches/${id}`, { state }) }, `${count(jobs)} ${state}`)]);
  return [
    total > 0 && [
      `${count(done + failed + cancelled)} of ${count(total)} finished`,
      meter('Lines finished', total, [done, 'good'], [failed, 'bad'], [cancelled, 'plain']),
      done !== total && note(parts),
    ],
    error && note([h('code', { class: 'bad' }, error.code), ' ', error.message]),
  ];
}
