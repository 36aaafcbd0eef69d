// The tenants with the most work, tokens, share of their quota or spending, or one of them.
import { get } from './api.js';
import { h, withFields } from './dom.js';
import { count, dollars, duration } from './format.js';
import { countLink, empty, heading, href, none, note, pager, switcher, table } from './parts.js';
import { byModel, share, unpriced } from './spending.js';
import { readTenant } from './tenant.js';

/** @import { Tenant } from './tenant.js' */
/** @import { Counts, Page } from './types.js' */

/** @type {Record<string, [title: string, advice: string]>} What each ranking says when it has nobody. */
const rankings = {
  backlog: ['No tenant has a backlog', 'Tenants appear here while they have queued or running jobs.'],
  tokens: ['No tokens used today', 'Tenants appear here with their first LLM call of the UTC day.'],
  quota: ['No quota used today', 'Tenants that have a quota appear here with their first LLM call of the UTC day.'],
  spending: ['Nothing spent this month', 'Tenants appear here with their first call of the UTC month to a model that has a price.'],
};

/** @type {Page} */
export default async function tenantsPage({ query, me, may }) {
  const { sort = 'backlog', cursor } = query;
  const name = me.tenant ?? query.tenant;
  const { title, view } = name ? await readTenant(name, !may.oversee) : await readRanking(sort, cursor);
  return () => [
    heading(h('bdi', {}, title), may.oversee && [
      h('form', { onsubmit: withFields((fields) => (location.hash = href('tenants', fields))) },
        h('input', { name: 'tenant', value: name ?? '', placeholder: 'Find a tenant', 'aria-label': 'Find a tenant by its whole name' })),
      switcher('Ranking', Object.keys(rankings).map((by) => [`By ${by}`, href('tenants', { sort: by }), !name && by === sort])),
    ]),
    h('div', { class: 'stack' }, view()),
  ];
}

/**
 * @param {string} sort
 * @param {string | undefined} cursor
 */
async function readRanking(sort, cursor) {
  /** @type {{tenants: Tenant[], next_cursor?: string}} */
  const { tenants, next_cursor: next } = await get('v1/tenants', { sort, cursor });
  /** @type {{usage: import('./spending.js').Usage[], next_cursor?: string}} */
  const { usage, next_cursor: isPartial } = await get('v1/usage', { limit: '100' });
  const jobs = (/** @type {keyof Counts} */ state) => (/** @type {Tenant} */ row) => countLink(row.counts[state], { tenant: row.tenant, state });
  const hasMoney = tenants.some((row) => row.spent_this_month_usd > 0 || (row.daily_budget_usd ?? row.monthly_budget_usd) !== undefined);
  const view = () => [
    tenants.length === 0 ? empty(...rankings[sort]) : table(tenants, (row) => row.tenant, [
      ['Tenant', (row) => h('a', { href: href('tenants', { tenant: row.tenant }) }, h('bdi', {}, row.tenant)), 'name'],
      ['Queued', jobs('queued'), 'number'],
      ['Oldest wait', (row) => (row.oldest_queued_seconds ? duration(row.oldest_queued_seconds) : none()), 'number'],
      ['Running', jobs('running'), 'number'],
      ['Done', jobs('done'), 'number'],
      ['Failed', jobs('failed'), 'number'],
      ['Tokens today', (row) => against('Quota used', row.tokens_today, row.daily_tokens, count), 'number gauge'],
      hasMoney && ['Spent today', (row) => against('Daily budget used', row.spent_today_usd, row.daily_budget_usd, dollars), 'number gauge'],
      hasMoney && ['Spent this month', (row) => against('Monthly budget used', row.spent_this_month_usd, row.monthly_budget_usd, dollars), 'number gauge'],
    ]),
    hasMoney && unpriced(usage) > 0 && note('Spending leaves out the calls that have no price.'),
    pager('tenants', { sort, cursor }, next),
    byModel(isPartial ? 'Today by model, for the 100 tenants with the most tokens' : 'Today, by model', usage),
  ];
  return { title: 'Tenants', view };
}

/**
 * @param {string} label
 * @param {number} used
 * @param {number | undefined} limit
 * @param {(value: number) => string} spell
 */
function against(label, used, limit, spell) {
  return [spell(used), limit !== undefined && share(label, used, limit, spell)].flat();
}
