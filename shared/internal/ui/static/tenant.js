// One tenant: its jobs, what holds them, and what it spends against its limits.
import { get, now } from './api.js';
import { tile } from './chart.js';
import { obstacles } from './condition.js';
import { h } from './dom.js';
import { count, counted, dollars, duration } from './format.js';
import { banner, countLink, empty, note } from './parts.js';
import { byModel, share, toneOfShare, unpriced } from './spending.js';

/** @import { QueueStatus } from './condition.js' */
/** @import { Usage } from './spending.js' */
/** @import { Counts } from './types.js' */

/**
 * @typedef {{
 *   tenant: string, known: boolean, counts: Counts, oldest_queued_seconds: number, tokens_today: number, daily_tokens?: number,
 *   spent_today_usd: number, spent_this_month_usd: number, reserved_usd: number, daily_budget_usd?: number, monthly_budget_usd?: number,
 * }} Tenant
 */

/**
 * The API takes a name letter for letter, so this tries the likely spellings of one that was typed.
 * @param {string} typed
 */
async function find(typed) {
  const lower = typed.trim().toLowerCase();
  for (const name of new Set([typed, typed.trim(), lower, lower.charAt(0).toUpperCase() + lower.slice(1), lower.toUpperCase()])) {
    /** @type {Tenant | false} */
    const found = name !== '' && (await get('v1/tenants', { tenant: name })).tenants[0];
    if (found && found.known) return found;
  }
  return undefined;
}

/**
 * @param {string} name
 * @param {boolean} isOwn It is the name of the key's own tenant.
 * @returns {Promise<{title: string, view: () => import('./dom.js').Content}>}
 */
export async function readTenant(name, isOwn) {
  /** @type {Tenant | undefined} */
  const found = isOwn ? (await get('v1/tenants')).tenants[0] : await find(name);
  if (!found) {
    const advice = ['Sluice has no jobs, plan, tokens today or spending this month under ', h('q', {}, h('bdi', {}, name)), '. A name must be whole, and its case matters.'];
    return { title: 'Tenants', view: () => empty('No such tenant', advice) };
  }
  const { tenant, counts, oldest_queued_seconds: oldest } = found;
  const today = new Date(now()).toISOString().slice(0, 10);
  /** @type {{usage: Usage[]}} */
  const { usage } = await get('v1/usage', { tenant, from: `${today.slice(0, 8)}01` });
  /** @type {{queues: QueueStatus[]}} */
  const { queues } = await get('v1/queues', { tenant });
  const jobs = (/** @type {keyof Counts} */ state) => countLink(counts[state], { tenant, state });
  const view = () => [
    tenant !== name.trim() && banner('info', 'Another spelling.', ['Nothing is stored under ', h('q', {}, h('bdi', {}, name)), '.']),
    ...queues.filter((queue) => queue.counts.queued).flatMap((queue) =>
      obstacles({ ...queue, outage: undefined }).map(({ label, tone, explanation }) => banner(tone, `${queue.name}: ${label.toLowerCase()}.`, explanation))),
    h('div', { class: 'tiles', 'data-key': 'jobs' },
      tile('Queued', jobs('queued'), oldest > 0 && `oldest waits ${duration(oldest)}`), tile('Running', jobs('running'), ''),
      tile('Done', jobs('done'), ''), tile('Failed', jobs('failed'), '')),
    h('div', { class: 'charts', 'data-key': 'limits' },
      limitTile('Tokens today', found.tokens_today, found.daily_tokens, count, 'no quota'),
      limitTile('Spent today', found.spent_today_usd, found.daily_budget_usd, dollars, 'no daily budget'),
      limitTile('Spent this month', found.spent_this_month_usd, found.monthly_budget_usd, dollars, 'no monthly budget')),
    note([
      'Days and months are in UTC.',
      found.reserved_usd > 0 && ` Calls in flight have reserved ${dollars(found.reserved_usd)} more.`,
      unpriced(usage) > 0 && ` The spending leaves out ${counted(unpriced(usage), 'call')} with no price.`,
    ]),
    byModel('This month, by model', usage, today),
  ];
  return { title: tenant, view };
}

/**
 * @param {string} title
 * @param {number} used
 * @param {number | undefined} limit
 * @param {(value: number) => string} spell
 * @param {string} unlimited
 */
function limitTile(title, used, limit, spell, unlimited) {
  return tile(title, spell(used), limit === undefined ? unlimited : share(title, used, limit, spell), toneOfShare(used, limit));
}
