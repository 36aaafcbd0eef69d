// The list of jobs. Its filter and its page are in the address.
import { trialButton } from './actions.js';
import { get } from './api.js';
import { h, withFields } from './dom.js';
import { duration, reasonOf, secondsBetween } from './format.js';
import { empty, field, heading, href, jobLink, meter, none, note, pager, select, stateBadge, table, when } from './parts.js';

/** @import { Job, Page, Query, Queue, Visit } from './types.js' */

/** @type {WeakMap<Visit, string[]>} */
const queueNames = new WeakMap();

/** @type {Page} */
export default async function jobs(visit) {
  const { queue, state, tenant, code, kind, graph, parent, cursor, trail } = visit.query;
  const filter = { queue, state, tenant, code, kind, graph, parent, cursor };
  if (!queueNames.has(visit)) queueNames.set(visit, (await get('v1/queues')).queues.map((/** @type {Queue} */ { name }) => name));
  /** @type {{jobs: Job[], next_cursor?: string}} */
  const page = await get('v1/jobs', { ...filter, limit: '25' });
  const nothing = Object.values(filter).some(Boolean)
    ? empty('No job matches', page.next_cursor ? 'A later page may have some.' : 'Finished jobs are kept only for a time.')
    : empty('No jobs yet', 'Jobs appear here as soon as they are submitted.');
  return () => [
    heading('Jobs', trialButton(visit)),
    filters(visit, filter),
    page.jobs.length === 0 ? nothing : table(page.jobs, (job) => job.id, [
      ['Job', (job) => [jobLink(job.id, { ...filter, trail }), job.name && note(job.name)]],
      ['State', (job) => stateBadge(job.state)],
      ['Kind', (job) => job.kind],
      ['Queue', (job) => job.queue],
      visit.may.oversee && ['Tenant', (job) => h('bdi', { class: 'clamped' }, job.tenant), 'text'],
      ['Created', (job) => when(job.created_at)],
      ['Attempts', (job) => job.attempts.length, 'number'],
      ['Detail', detail, 'wide'],
    ]),
    pager('jobs', filter, page.next_cursor),
  ];
}

/**
 * @param {Visit} visit
 * @param {Query} filter
 */
function filters(visit, { cursor: _, ...filter }) {
  const { queue = '', state = '', tenant = '', code = '' } = filter;
  const onsubmit = withFields((fields) => (location.hash = href('jobs', { ...fields, code: fields.state === 'failed' ? fields.code : '' })));
  const onchange = (/** @type {{target: HTMLSelectElement}} */ event) => event.target.form?.requestSubmit();
  return h('form', { class: 'filters', onsubmit },
    field('Queue', select({ name: 'queue', value: queue, onchange }, ['', ...(queueNames.get(visit) ?? [])])),
    field('State', select({ name: 'state', value: state, onchange }, ['', 'queued', 'running', 'done', 'failed', 'cancelled'])),
    visit.may.oversee && field('Tenant', h('input', { name: 'tenant', value: tenant, placeholder: 'All' })),
    state === 'failed' && field('Error code', h('input', { name: 'code', value: code, placeholder: 'All' })),
    // Only links lead to these.
    Object.entries({ kind: 'Kind', graph: 'In the graph', parent: 'Called by' }).map(([name, label]) => filter[name] && field(label, h('input', { name, value: filter[name] }))),
    h('button', {}, 'Filter'),
    Object.values(filter).some(Boolean) && h('a', { class: 'button', href: href('jobs') }, 'Clear'));
}

/** @param {Job} job */
export function detail(job) {
  if (job.waiting) return h('span', { class: 'muted' }, reasonOf(job.waiting).explanation);
  if (job.state === 'failed' && job.error) return h('span', { class: 'clamped' }, h('code', { class: 'bad' }, job.error.code), ' ', job.error.message);
  if (job.state === 'running' && job.progress) return meter('Progress', 1, [job.progress, 'info']);
  if (!job.started_at) return none();
  return h('span', { class: 'muted' }, `${job.finished_at ? 'Ran' : 'Running'} for ${duration(secondsBetween(job.started_at, job.finished_at))}`);
}
