// Schedules by name, with their next tick and what came of the last few.
import { get } from './api.js';
import { h, withFields } from './dom.js';
import { badge, empty, heading, href, jobLink, note, pager, stateBadge, table, when } from './parts.js';

/** @import { Failure, Page } from './types.js' */

/**
 * @typedef {{
 *   name: string, scope?: string, tenant: string, cron: string, timezone?: string, job?: {kind: string}, graph?: object,
 *   next_at?: string, last_at?: string, last_error?: string, runs?: {id: string, state: string, error?: Failure}[],
 * }} Schedule
 */

/** @type {Page} */
export default async function schedulesPage({ query: { name, cursor }, may }) {
  /** @type {{schedules: Schedule[], next_cursor?: string}} */
  const { schedules, next_cursor: next } = await get('v1/schedules', { name, cursor, limit: '25' });
  return () => [
    heading('Schedules', h('form', { onsubmit: withFields((fields) => (location.hash = href('schedules', fields))) },
      h('input', { name: 'name', value: name ?? '', placeholder: 'Find a schedule', 'aria-label': 'Find schedules by a part of their name' }))),
    schedules.length === 0 ? nothing(name) : table(schedules, (schedule) => `${schedule.scope ?? ''}/${schedule.name}`, [
      ['Schedule', (schedule) => schedule.name, 'name'],
      ['Times', (schedule) => [h('code', {}, schedule.cron), note(schedule.timezone ?? 'UTC')]],
      ['Submits', (schedule) => schedule.job?.kind ?? (schedule.graph ? 'a graph' : 'a batch')],
      may.oversee && ['Tenant', (schedule) => h('bdi', { class: 'clamped' }, schedule.tenant), 'text'],
      ['Next', (schedule) => (schedule.next_at ? when(schedule.next_at) : badge('stopped', 'bad'))],
      ['Last', (schedule) => when(schedule.last_at)],
      ['Outcome', outcome, 'wide'],
    ]),
    pager('schedules', { name, cursor }, next),
  ];
}

/** @param {string | undefined} name */
function nothing(name) {
  if (name) return empty('No schedule matches', ['None has ', h('q', {}, name.trim()), ' in its name.']);
  return empty('No schedules', [h('code', {}, 'PUT /v1/schedules/NAME'), ' submits a job, a batch or a graph at the times of a cron line.']);
}

/** @param {string} state */
function isUnderWay(state) {
  return state === 'queued' || state === 'running';
}

/** @param {Schedule} schedule */
function outcome({ runs = [], last_at: at, last_error: refusal }) {
  if (refusal) return [badge('no job', 'bad'), note(refusal)];
  if (runs.length === 0) return note(at ? 'Its jobs are no longer kept.' : 'It has not ticked yet.');
  // A newer job that is still under way must not hide how the others have ended.
  const ended = runs.filter(({ state }) => !isUnderWay(state));
  const { id, state, error } = runs.find((run) => run.error || ended.includes(run)) ?? runs[0];
  const failed = ended.filter((run) => run.state === 'failed').length;
  return [
    error && isUnderWay(state) ? badge('retrying', 'warn') : stateBadge(state),
    failed > 0 && ended.length > 1 && ` ${failed} of the last ${ended.length} failed`,
    error && note(h('span', { class: 'clamped' }, h('code', {}, error.code), ' ', error.message)),
    note(jobLink(id)),
  ];
}
