// Numbers, times and the queue's vocabulary, in words.
import { now } from './api.js';

const exact = new Intl.NumberFormat('en', { maximumFractionDigits: 20 });
const money = new Intl.NumberFormat('en', { style: 'currency', currency: 'USD', maximumFractionDigits: 9 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });

/** @param {number} value */
export function count(value) {
  return exact.format(value);
}

/**
 * Shortens a number only where that loses nothing: 2M, but 2,040,000.
 * @param {number} value
 */
export function compact(value) {
  return value >= 10_000 && Number(value.toPrecision(2)) === value ? short.format(value) : count(value);
}

/**
 * Gives every digit that Sluice counts, since a call may cost far less than a cent.
 * @param {number} usd
 */
export function dollars(usd) {
  return money.format(usd);
}

/**
 * Rounds down, so that only what is full says 100%.
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = whole ? Math.floor((100 * part) / whole) : 100;
  return part && !share ? '<1%' : `${share}%`;
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.floor(seconds * 1000))} ms`;
  if (seconds < 10) return `${Math.floor(seconds * 10) / 10} s`;
  const all = Math.floor(seconds);
  if (all < 60) return `${all} s`;
  if (all < 3600) return `${Math.floor(all / 60)} min ${all % 60} s`;
  if (all < 86400) return `${Math.floor(all / 3600)} h ${Math.floor(all / 60) % 60} min`;
  return `${Math.floor(all / 86400)} d ${Math.floor(all / 3600) % 24} h`;
}

/**
 * @param {string} from
 * @param {string} [to] Now, if absent.
 */
export function secondsBetween(from, to) {
  return ((to ? Date.parse(to) : now()) - Date.parse(from)) / 1000;
}

/** @param {string} time */
export function relative(time) {
  const age = secondsBetween(time);
  if (Math.abs(age) < 1) return 'just now';
  const span = duration(Math.floor(Math.abs(age))).replace(/(min) \d+ s$/, '$1');
  return age > 0 ? `${span} ago` : `in ${span}`;
}

/**
 * Gives a time on the user's clock, with its date unless that is today.
 * @param {string} time
 */
export function moment(time) {
  const isToday = new Date(time).toDateString() === new Date(now()).toDateString();
  return new Date(time).toLocaleString([], { dateStyle: isToday ? undefined : 'medium', timeStyle: 'medium', hourCycle: 'h23' });
}

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return `${Number((value / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

/** @type {Record<string, [label: string, explanation: string, tone: import('./types.js').Tone]>} */
const reasons = {
  sleeping: ['Sleeping', 'One of its steps sleeps.', 'plain'],
  signal: ['Signal', 'One of its steps waits for a signal.', 'plain'],
  children: ['Children', 'One of its steps waits for the jobs that it has called.', 'plain'],
  provider_batch: ['Provider batch', "It waits for its provider's batch, at a lower price.", 'plain'],
  scheduled: ['Scheduled', 'It is not due yet.', 'plain'],
  backoff: ['Backoff', 'An attempt failed, and the next is not due yet.', 'warn'],
  dependencies: ['Dependencies', 'The jobs that it comes after are not all done.', 'plain'],
  order: ['Order', 'An earlier job with the same order key has not finished.', 'plain'],
  budget: ['Budget', 'The most that it could cost does not fit what is left of a budget.', 'warn'],
  paused: ['Paused', 'Nothing starts until the queue is resumed.', 'warn'],
  hours: ['Hours', 'The queue is outside its hours.', 'plain'],
  concurrency: ['Concurrency', 'Every slot of the queue is in use.', 'info'],
  rate_limit: ['Rate limit', 'The queue has used its requests per minute.', 'info'],
  token_limit: ['Token limit', 'The queue has used its tokens per minute.', 'info'],
  tenant_limit: ['Tenant limit', 'The tenant has used its own slots, its requests per minute or its tokens for the day.', 'info'],
  cool_down: ['Cool-down', 'The provider asked for a pause.', 'warn'],
  circuit_open: ['Circuit open', 'The provider is failing. Jobs wait, and spend no attempts.', 'bad'],
  no_worker: ['No worker', 'No worker that has the kind and the time is free.', 'warn'],
  no_dispatcher: ['No dispatcher', 'No dispatcher is running, so nothing starts.', 'bad'],
  dispatch: ['Dispatch', 'Nothing holds it back: it is on its way to a worker.', 'plain'],
};

/** @type {Record<string, string>} What comes at a reason's end, where that is not a chance to run. */
const endings = { sleeping: 'It wakes', signal: 'The wait runs out', provider_batch: 'If unanswered, it goes live' };

/** @type {typeof reasons} */
const tenantLimits = {
  tenant_concurrency: ['Tenant limit', 'The tenant has used its own slots of the queue.', 'info'],
  requests_per_minute: ['Tenant limit', 'The tenant has used the requests per minute of its plan.', 'info'],
  daily_tokens: ['Tenant limit', 'The tenant has used its quota of tokens for the day.', 'warn'],
};

/** @param {import('./types.js').Waiting} waiting */
export function reasonOf(waiting) {
  const [label, explanation, tone] = tenantLimits[waiting.limit ?? ''] ?? reasons[waiting.reason] ?? [waiting.reason, '', 'plain'];
  const ends = waiting.until && secondsBetween(waiting.until) < -1 ? ` ${endings[waiting.reason] ?? 'Next chance'} ${relative(waiting.until)}.` : '';
  return { label, explanation: explanation + ends, tone };
}
