// How a queue is doing. It is green only while jobs are seen to get done.
import { h } from './dom.js';
import { counted, moment, reasonOf, relative, secondsBetween } from './format.js';
import { badge, banner, note } from './parts.js';

/** @import { Queue, Waiting } from './types.js' */

/**
 * @typedef {Waiting & {tenant?: string}} Hold
 * @typedef {{sign: 'circuit_open' | 'failing' | 'silent', since?: string, cause?: string}} Outage
 * @typedef {Queue & {holds?: Hold[], outage?: Outage, last_done_at?: string, overrides?: Partial<Queue['configured']>}} QueueStatus
 */

const signs = { circuit_open: 'Circuit open', failing: 'Failing', silent: 'No answer' };
// Jobs ask for these waits themselves, so they say nothing of their queue.
const ownWaits = ['sleeping', 'signal', 'children', 'provider_batch', 'scheduled', 'dependencies', 'order'];
const flowingSeconds = 15;
// One failed call among many is soon followed by a success, and must not flash a banner.
const briefSeconds = 3;

/**
 * @param {QueueStatus} queue
 * @param {Outage} outage
 */
function story({ circuit, counts }, { sign, since, cause }) {
  const began = since && [' since ', h('time', { datetime: since }, moment(since)), ` (${relative(since)})`];
  if (sign === 'silent') return [`${counted(counts.running, 'call')} under way, and no job done`, began, '.'].flat();
  const probe = circuit.state === 'open' && circuit.probe_at && secondsBetween(circuit.probe_at) < -1 ? `Next probe ${relative(circuit.probe_at)}.` : 'Probing.';
  return ['Calls fail with ', h('code', {}, cause), circuit.tenants && ` for ${circuit.tenants.join(', ')} only`, began, '. ', sign === 'circuit_open' && probe].flat();
}

/** @param {QueueStatus} queue */
export function outageBanner(queue) {
  const { outage } = queue;
  if (!outage || (outage.sign === 'failing' && outage.since && secondsBetween(outage.since) < briefSeconds)) return undefined;
  return banner('bad', `${queue.name}: ${signs[outage.sign].toLowerCase()}.`, story(queue, outage));
}

/**
 * Gives what holds a queue's jobs against their will, each reason once.
 * @param {QueueStatus} queue
 */
export function obstacles({ holds = [], waiting, outage, counts }) {
  // A limit that is reached holds nothing back while nothing waits.
  const all = waiting && (counts.queued || reasonOf(waiting).tone !== 'info') && !holds.some(({ reason }) => reason === waiting.reason) ? [waiting, ...holds] : holds;
  const told = outage ? [...ownWaits, 'circuit_open', 'backoff'] : ownWaits;
  const alike = Map.groupBy(all.filter(({ reason }) => !told.includes(reason)), ({ reason, limit }) => `${reason} ${limit}`);
  return [...alike.values()].map((/** @type {Hold[]} */ each) => ({ ...reasonOf(each[0]), tenants: each.flatMap(({ tenant }) => tenant ?? []) }));
}

/**
 * @param {string} label
 * @param {import('./types.js').Tone} tone
 * @param {import('./dom.js').Content} [remark]
 */
function line(label, tone, remark) {
  return h('div', { 'data-key': label }, badge(label, tone), remark && note(remark));
}

/** @param {QueueStatus} queue */
export function condition(queue) {
  const { outage, counts, holds, last_done_at: doneAt } = queue;
  const troubles = obstacles(queue).map(({ label, tone, explanation, tenants }) =>
    line(label, tone, [tenants.length > 0 && h('bdi', {}, `${tenants.slice(0, 3).join(', ')}${tenants.length > 3 ? ' and others' : ''}: `), explanation]));
  if (outage) troubles.unshift(line(signs[outage.sign], 'bad', story(queue, outage)));
  if (troubles.length > 0) return troubles;
  const lastDone = doneAt && `The last job was done ${relative(doneAt)}.`;
  if (counts.running) return doneAt && secondsBetween(doneAt) < flowingSeconds ? line('Flowing', 'good') : line('Running', 'info', lastDone);
  if (!counts.queued) return line('Idle', 'plain');
  return line('Waiting', 'plain', holds ? `For: ${holds.map((hold) => reasonOf(hold).label.toLowerCase()).join(', ')}.` : 'Each job says why.');
}
