// The dead letters: a row for each queue, code and kind of message.
import { twiceWarning } from './actions.js';
import { call, get, path } from './api.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { count, counted } from './format.js';
import { button, countLink, empty, heading, href, jobLink, note, table, when } from './parts.js';

/** @import { Failure, Page } from './types.js' */

/**
 * @typedef {{id: string, finished_at: string, error: Failure}} Latest
 * @typedef {{pattern?: string, count: number, latest?: Latest, dependants?: number}} Variant
 * @typedef {{queue: string, code: string, count: number, compared: number, latest: Latest, variants: Variant[], traced?: number}} Group
 * @typedef {Variant & {group: Group, most: number, remark?: string}} Row A redrive of it runs no more jobs than most.
 */

// Such a job cannot be redriven. It comes back with the job that failed first.
const follows = 'dependency_failed';

/** @type {Page} */
export default async function failuresPage({ may }) {
  /** @type {{failures: Group[], as_of: string}} */
  const { failures, as_of: asOf } = await get('v1/failures');
  const rows = [...failures.filter(({ code }) => code !== follows).flatMap(rowsOf), ...untraced(failures)];
  return () => [
    heading('Failures'),
    rows.length === 0 ? empty('No failed jobs', 'Jobs that fail for good are kept here, grouped by cause, until they are redriven or expire.')
      : table(rows, ({ group, pattern }) => [group.queue, group.code, pattern].join(' ').trim(), [
        ['Cause', ({ group }) => h('a', { href: href('jobs', filterOf(group)) }, h('code', {}, group.code)), 'name'],
        ['Queue', ({ group }) => group.queue || 'any'],
        ['Jobs', jobs, 'number'],
        ['Newest', newest, 'wide half'],
        may.redrive && ['Actions', (row) => row.group.code !== follows && redriveButton(row, asOf), 'buttons'],
      ]),
  ];
}

/** @param {Group} group */
function filterOf({ queue, code }) {
  return { queue, state: 'failed', code };
}

/**
 * @param {Group} group
 * @returns {Row[]}
 */
function rowsOf(group) {
  const { variants, compared } = group;
  const unseen = Math.max(0, group.count - compared);
  if (variants.length === 1) {
    const remark = unseen ? `The newest ${count(compared)} are alike. The others were not compared.` : '';
    return [{ ...variants[0], pattern: undefined, count: group.count, group, most: group.count, remark }];
  }
  const rest = variants.reduce((left, variant) => left - variant.count, group.count);
  const remark = unseen ? `Only the newest ${count(compared)} of ${count(group.count)} were compared.` : 'These have other messages.';
  return [
    ...variants.map((variant) => ({ ...variant, group, most: variant.count + unseen })),
    ...(rest > 0 ? [{ count: rest, group, most: group.count, remark }] : []),
  ];
}

/**
 * Gives one row for the dependants of all queues that no variant counts.
 * @param {Group[]} groups
 * @returns {Row[]}
 */
function untraced(groups) {
  const left = groups.filter((group) => group.code === follows && group.count > (group.traced ?? 0));
  const total = left.reduce((sum, group) => sum + group.count - (group.traced ?? 0), 0);
  const remark = 'Each names the job or batch that failed first. Retry that, and they run again.';
  return left.slice(0, 1).map((group) => ({ group: { ...group, queue: '' }, count: total, latest: group.latest, most: 0, remark }));
}

/** @param {Row} row */
function jobs(row) {
  if (row.count === row.group.count && row.group.queue) return countLink(row.count, filterOf(row.group));
  return `${row.pattern && row.most > row.count ? 'at least ' : ''}${count(row.count)}`;
}

/** @param {Row} row */
function newest({ latest, group, dependants, remark }) {
  return [
    latest && h('span', { class: 'clamped' }, latest.error.message),
    latest && note([jobLink(latest.id, filterOf(group)), ' · ', when(latest.finished_at)]),
    dependants ? note(h('a', { href: href('jobs', { state: 'failed', code: follows }) }, `${counted(dependants, 'more job')} failed for coming after these.`)) : undefined,
    remark && note(remark),
  ];
}

/**
 * @param {Row} row
 * @param {string} asOf When its jobs were counted.
 */
function redriveButton({ group: { queue, code }, pattern, most, count: seen }, asOf) {
  const isExact = !pattern || most === seen;
  return button(pattern || most === seen ? 'Redrive' : 'Redrive all', () => ask({
    title: `Redrive ${isExact ? '' : 'up to '}${counted(most, 'job')}?`,
    body: [
      h('p', {}, `The jobs of ${queue} that have failed with `, h('code', {}, code), pattern && [' and a message like ', h('q', {}, pattern)],
        ' run again, and then those that come after them. Any that fail from now on stay failed. Mend the cause first, or they fail again.'),
      code === 'outcome_unknown' && twiceWarning(),
    ],
    verb: 'Redrive',
    destructive: true,
    async run() {
      const { retried } = await call('POST', path`v1/queues/${queue}/redrive`, { code, pattern, failed_before: asOf });
      if (retried >= seen) return `Queued ${counted(retried, 'job')} again.`;
      return { warning: `Queued ${count(retried)} of ${counted(seen, 'job')} again. The others are gone, were retried already, or cannot be retried by themselves.` };
    },
  }));
}
