// The deployment's health, and each queue with what holds it back.
import { get } from './api.js';
import { chart, sparkline, sumByStep, tile } from './chart.js';
import { condition, outageBanner } from './condition.js';
import { h } from './dom.js';
import { bytes, compact, count, counted, duration, percent, relative, secondsBetween } from './format.js';
import { banner, countLink, heading, href, meter, none, note, switcher, table } from './parts.js';
import { queueButtons, trialButton } from './actions.js';

/** @import { QueueStatus } from './condition.js' */
/** @import { History, Page, Query, Queue, Status, Visit } from './types.js' */

const spans = ['1h', '6h', '24h'];
// The reaper runs each minute. The memory's threshold is that of the stack's alarm.
const reaperLateSeconds = 180;
const memoryHigh = 0.7;

/** @type {Page} */
export default async function overview(visit) {
  const span = visit.query.span ?? spans[0];
  /** @type {{queues: QueueStatus[]}} */
  const { queues } = await get('v1/queues');
  /** @type {Status | false} */
  const status = visit.may.oversee && (await get('v1/status'));
  /** @type {History | false} */
  const history = visit.may.oversee && (await get('v1/history', { span }));
  return () => [
    heading('Overview',
      history && switcher('Span of the charts', spans.map((each) => [each, href('', { span: each }), each === span])),
      trialButton(visit)),
    queues.map(outageBanner),
    status && alerts(status),
    h('div', { class: 'tiles' }, jobTiles(visit, queues), status && healthTiles(status)),
    history && charts(history, span),
    queueTable(visit, queues, history, span),
  ];
}

/** @param {Status} status */
function isReaperLate(status) {
  return !status.reaper_at || secondsBetween(status.reaper_at, status.now) > reaperLateSeconds;
}

/** @param {Status} status */
function alerts(status) {
  return [
    !status.dispatcher_live && banner('bad', 'No dispatcher is running.', `${status.dispatcher_at ? `The last ran ${relative(status.dispatcher_at)}. ` : ''}Jobs are kept, but none starts. See “No dispatcher” in the runbook.`),
    status.redis.full && banner('bad', 'Redis is nearly full.', 'New jobs are refused until there is room. See “Redis memory” in the runbook.'),
    isReaperLate(status) && banner('warn', 'The reaper is late.', 'CloudWatch gets no metrics without it. See “No reaper” in the runbook.'),
    ...status.warnings.map((warning) => banner('warn', 'Unsafe setting.', `${warning}.`)),
  ];
}

/**
 * A monitor's key cannot read jobs, so its counts lead nowhere.
 * @param {Visit} visit
 * @param {number} value
 * @param {Query} filter
 */
function jobCount({ me }, value, filter) {
  return me.role === 'monitor' ? count(value) : countLink(value, filter);
}

/**
 * @param {Visit} visit
 * @param {QueueStatus[]} queues
 */
function jobTiles(visit, queues) {
  const total = (/** @type {'queued' | 'running' | 'failed'} */ state) => queues.reduce((sum, queue) => sum + queue.counts[state], 0);
  const oldest = Math.max(0, ...queues.map((queue) => queue.oldest_queued_seconds));
  const busy = queues.filter((queue) => queue.counts.running).length;
  return [
    tile('Queued', jobCount(visit, total('queued'), { state: 'queued' }), oldest ? `oldest waits ${duration(oldest)}` : total('queued') ? 'each queue says why' : 'none waits'),
    tile('Running', jobCount(visit, total('running'), { state: 'running' }), busy ? `in ${counted(busy, 'queue')}` : 'idle'),
    tile('Failed', jobCount(visit, total('failed'), { state: 'failed' }), total('failed') ? 'kept for a redrive' : 'no dead letters'),
  ];
}

/** @param {Status} status */
function healthTiles(status) {
  const ran = (/** @type {string | undefined} */ time) => (time ? `last ran ${relative(time)}` : 'has never run');
  const late = isReaperLate(status);
  return [
    tile('Dispatcher', status.dispatcher_live ? 'Live' : 'Down', ran(status.dispatcher_at), status.dispatcher_live ? 'good' : 'bad'),
    tile('Reaper', late ? 'Late' : 'On time', ran(status.reaper_at), late ? 'warn' : 'good'),
    memoryTile(status.redis),
  ];
}

/** @param {Status['redis']} redis */
function memoryTile({ used_bytes: used, max_bytes: max, full }) {
  if (!used) return tile('Redis memory', none(), 'not reported');
  if (!max) return tile('Redis memory', bytes(used), 'no limit is set');
  return tile('Redis memory', percent(used, max), `${bytes(used)} of ${bytes(max)}`, full ? 'bad' : used / max >= memoryHigh && 'warn');
}

/**
 * @param {History} history
 * @param {string} span
 */
function charts(history, span) {
  const [done, failed] = /** @type {const} */ (['done', 'failed']).map((name) => sumByStep(history.queues.map((queue) => queue[name])));
  const step = history.step_seconds === 60 ? 'minute' : `${history.step_seconds / 60} minutes`;
  // Each queue has its own highest backlog in a step, and those need not have come together.
  const queued = done.map((_, at) => Math.max(...history.queues.map((queue) => queue.queued[at])));
  const highest = Math.max(0, ...queued);
  const total = (/** @type {number[]} */ values) => `${count(values.reduce((a, b) => a + b, 0))} in ${span}`;
  return h('div', { class: 'charts' },
    chart(`Done per ${step}`, total(done), history, { name: 'done', tone: 'good', values: done }),
    chart(`Failed per ${step}`, total(failed), history, { name: 'failed', tone: 'bad', values: failed }),
    chart('Longest queue', highest ? `reached at least ${count(highest)}` : 'none was seen', history, { name: 'queued', tone: 'info', values: queued }));
}

/** @param {QueueStatus} queue */
function limits(queue) {
  const others = /** @type {const} */ ([['tenant_concurrency', ' a tenant'], ['requests_per_minute', ' req/min'], ['tokens_per_minute', ' tok/min']])
    .filter(([name]) => queue[name]).map(([name, unit]) => compact(queue[name]) + unit);
  if (queue.overrides) others.push('overridden');
  return [
    `${count(queue.slots_used)} of ${count(queue.concurrency)} slots`,
    meter(`Slots of ${queue.name} in use`, queue.concurrency, [queue.slots_used, 'info']),
    others.length > 0 && note(others.join(' · ')),
  ];
}

/** @type {WeakMap<Visit, Map<string, number>>} */
const ranks = new WeakMap();

/**
 * But for an outage, a queue keeps its first rank for the whole visit, or the rows would change places at each refresh.
 * @param {Visit} visit
 * @param {QueueStatus[]} queues
 */
function mostPressingFirst(visit, queues) {
  const rank = ranks.get(visit) ?? new Map();
  ranks.set(visit, rank);
  for (const { name, paused, counts } of queues) {
    const signs = [counts.queued, paused, counts.running, counts.failed, counts.done, true];
    if (!rank.has(name)) rank.set(name, signs.findIndex(Boolean));
  }
  return queues.toSorted((a, b) => Number(!a.outage) - Number(!b.outage) || rank.get(a.name) - rank.get(b.name));
}

/**
 * @param {Visit} visit
 * @param {QueueStatus[]} queues
 * @param {History | false} history
 * @param {string} span
 */
function queueTable(visit, queues, history, span) {
  const jobs = (/** @type {keyof Queue['counts']} */ state) => (/** @type {Queue} */ queue) => jobCount(visit, queue.counts[state], { queue: queue.name, state });
  const outcomes = (/** @type {Queue} */ queue) => {
    const past = history && history.queues.find(({ name }) => name === queue.name);
    return past && [...past.done, ...past.failed].some(Boolean)
      && sparkline([{ name: 'failed', tone: 'bad', values: past.failed }, { name: 'done', tone: 'good', values: past.done }]);
  };
  return table(mostPressingFirst(visit, queues), (queue) => queue.name, [
    ['Queue', (queue) => (visit.me.role === 'monitor' ? queue.name : h('a', { href: href('jobs', { queue: queue.name }) }, queue.name)), 'name'],
    ['Now', condition, 'lead'],
    ['Queued', jobs('queued'), 'number'],
    ['Oldest wait', (queue) => (queue.oldest_queued_seconds ? duration(queue.oldest_queued_seconds) : none()), 'number'],
    ['Running', jobs('running'), 'number'],
    ['Done', jobs('done'), 'number'],
    ['Failed', jobs('failed'), 'number'],
    ['Limits', limits, 'gauge'],
    history && [`Last ${span}`, outcomes, 'gauge'],
    visit.may.admin && ['Actions', queueButtons, 'buttons'],
  ]);
}
