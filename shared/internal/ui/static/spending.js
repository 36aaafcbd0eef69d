// Tokens and money: against a tenant's limits, and by model.
import { h } from './dom.js';
import { count, counted, dollars, percent } from './format.js';
import { meter, note, table } from './parts.js';

/** @typedef {{day: string, model: string, requests: number, estimated_requests: number, total_tokens: number, cost_usd?: number, wasted_usd?: number, unpriced_requests?: number}} Usage */

// The share of a budget at which its first alert goes out.
const high = 0.8;

/**
 * @param {number} used
 * @param {number | undefined} limit
 */
export function toneOfShare(used, limit) {
  if (limit === undefined) return false;
  return used >= limit ? 'bad' : used >= high * limit && 'warn';
}

/**
 * @param {string} label
 * @param {number} used
 * @param {number} limit
 * @param {(value: number) => string} spell
 */
export function share(label, used, limit, spell) {
  return [meter(label, limit, [used, toneOfShare(used, limit) || 'info']), note(`${percent(used, limit)} of ${spell(limit)}`)];
}

/**
 * @param {Usage[]} rows
 * @param {Exclude<keyof Usage, 'day' | 'model'>} name
 */
function sum(rows, name) {
  return rows.reduce((total, row) => total + (row[name] ?? 0), 0);
}

/**
 * A call with no price is not a free one.
 * @param {Usage[]} rows
 */
export function unpriced(rows) {
  return rows.reduce((total, row) => total + (row.cost_usd === undefined ? row.requests : row.unpriced_requests ?? 0), 0);
}

/** @param {Usage[]} rows */
function cost(rows) {
  const unknown = unpriced(rows);
  if (unknown && unknown === sum(rows, 'requests')) return h('span', { class: 'muted' }, 'no price');
  return [dollars(sum(rows, 'cost_usd')), unknown > 0 && note(`and ${counted(unknown, 'call')} with no price`)];
}

/**
 * @param {string} title
 * @param {Usage[]} usage
 * @param {string | false} [today] The day that gets a column of its own.
 */
export function byModel(title, usage, today = false) {
  const models = [...Map.groupBy(usage, (row) => row.model).values()]
    .sort((a, b) => sum(b, 'cost_usd') - sum(a, 'cost_usd') || sum(b, 'total_tokens') - sum(a, 'total_tokens'));
  const estimates = (/** @type {Usage[]} */ rows) => sum(rows, 'estimated_requests') > 0 && note(`estimated for ${counted(sum(rows, 'estimated_requests'), 'call')}`);
  return usage.length > 0 && h('section', { class: 'stack', 'data-key': 'models' }, h('h2', {}, title), table(models, ([{ model }]) => model, [
    ['Model', ([{ model }]) => h('bdi', {}, model), 'name'],
    ['Calls', (rows) => count(sum(rows, 'requests')), 'number'],
    ['Tokens', (rows) => [count(sum(rows, 'total_tokens')), estimates(rows)], 'number'],
    ['Cost', cost, 'number'],
    ['Of that, wasted', (rows) => rows.some((row) => row.cost_usd !== undefined) && dollars(sum(rows, 'wasted_usd')), 'number'],
    today !== false && ['Cost today', (rows) => cost(rows.filter(({ day }) => day === today)), 'number'],
  ]));
}
