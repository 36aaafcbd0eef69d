// Schedules, with their next tick and what came of the last.
import { get } from './api.js';
import { h } from './dom.js';
import { empty, heading, jobLink, note, pager, table, when } from './parts.js';

/** @import { Page, Schedule } from './types.js' */

/** @type {Page} */
export default async function schedulesPage({ query: { cursor }, may }) {
  /** @type {{schedules: Schedule[], next_cursor?: string}} */
  const { schedules, next_cursor: next } = await get('v1/schedules', { cursor, limit: '25' });
  return () => [
    heading('Schedules'),
    schedules.length === 0 ? empty('No schedules', [h('code', {}, 'PUT /v1/schedules/NAME'), ' submits a job, a batch or a graph at the times of a cron line.'])
      : table(schedules, ({ scope, name }) => JSON.stringify([scope, name]), [
        ['Schedule', (schedule) => schedule.name, 'name'],
        ['Times', (schedule) => [h('code', {}, schedule.cron), note(schedule.timezone ?? 'UTC')]],
        ['Submits', (schedule) => schedule.job?.kind ?? (schedule.graph ? 'a graph' : 'a batch')],
        may.oversee && ['Tenant', (schedule) => h('bdi', { class: 'clamped' }, schedule.tenant), 'text'],
        ['Next', (schedule) => (schedule.next_at ? when(schedule.next_at) : 'stopped')],
        ['Last', ({ last_at: at, last_id: id, last_error: error }) => [
          when(at), error ? note([h('code', { class: 'bad' }, 'no job'), ' ', error]) : id && note(jobLink(id)),
        ], 'wide'],
      ]),
    pager('schedules', { cursor }, next),
  ];
}
