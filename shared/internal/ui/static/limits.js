// The dialog that overrides a queue's limits.
import { call, get, path } from './api.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { count } from './format.js';
import { field } from './parts.js';

/** @import { QueueStatus } from './condition.js' */

const names = /** @type {const} */ (['concurrency', 'tenant_concurrency', 'requests_per_minute', 'tokens_per_minute']);

/**
 * Reads 200000, 200,000, 200k or 0.2M. It refuses what has two readings, such as 1.500.
 * @param {string} name
 * @param {string} typed
 */
function parseCount(name, typed) {
  const text = typed.trim().toLowerCase();
  if (!text) return undefined;
  if (/^(\d+|[1-9]\d{0,2}([,_\s]\d{3})+)$/.test(text)) return Number(text.replace(/\D/g, ''));
  const [, digits, unit] = /^(\d+(?:\.\d{1,2})?)\s?([km])$/.exec(text) ?? [];
  if (!unit) throw new Error(`${name}: "${typed.trim()}" is not a whole number, such as 1500, 200,000 or 200k`);
  return Number(`${digits}e${unit === 'k' ? 3 : 6}`);
}

/** @param {QueueStatus} queue */
export function askForLimits(queue) {
  const route = path`v1/queues/${queue.name}`;
  let known = queue.overrides;

  /** @param {Record<string, string>} fields */
  async function save(fields) {
    const changes = names.flatMap((name) => {
      const typed = parseCount(name, fields[name]);
      return typed === queue.overrides?.[name] ? [] : [/** @type {const} */ ([name, typed === queue.configured[name] ? null : typed ?? null])];
    });
    if (changes.length === 0) return 'No limit is changed.';
    const [before, { overrides }] = [known, /** @type {QueueStatus} */ (await get(route))];
    known = overrides;
    const clashes = changes.filter(([name, value]) => overrides?.[name] !== before?.[name] && (overrides?.[name] ?? null) !== value)
      .map(([name]) => `${name} to ${overrides?.[name] === undefined ? 'its configured value' : count(overrides[name])}`);
    if (clashes.length > 0) throw new Error(`someone else has just set ${clashes.join(' and ')}. Save again to replace that`);
    await call('PATCH', route, Object.fromEntries(changes));
    return `Saved for ${queue.name}: ${changes.map(([name, value]) => `${name} ${value === null ? 'as configured' : count(value)}`).join(', ')}.`;
  }

  ask({
    title: `Limits of ${queue.name}`,
    body: [
      h('p', { class: 'muted' }, 'These override the configuration at once. An empty field, or the configured value, follows the configuration. 0 lifts a limit.'),
      h('div', { class: 'pair' }, names.map((name) => field(name, h('input', {
        name, autocomplete: 'off', placeholder: queue.configured[name] ? count(queue.configured[name]) : 'none', value: queue.overrides?.[name],
      })))),
    ],
    verb: 'Save',
    run: save,
  });
}
