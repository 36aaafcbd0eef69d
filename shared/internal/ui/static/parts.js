// The pieces that pages are made of.
import { queryOf } from './api.js';
import { h, svg } from './dom.js';
import { count, counted, dollars, relative } from './format.js';
import { address } from './place.js';

/** @import { Content } from './dom.js' */
/** @import { Cost, Query, Tone } from './types.js' */

/** @type {Record<string, Tone>} */
const stateTones = { running: 'info', loading: 'info', done: 'good', failed: 'bad', rejected: 'bad' };

/**
 * Gives the address of one of the dashboard's pages.
 * @param {string} page
 * @param {Query} query
 */
export function href(page, query = {}) {
  return `#/${page}${queryOf(query)}`;
}

/**
 * @param {string} id
 * @param {Query} filter That of the list to come back to.
 */
export function jobLink(id, filter = {}) {
  const page = id.startsWith('batch_') ? 'batches' : 'jobs';
  return h('a', { class: 'id', href: href(`${page}/${encodeURIComponent(id)}`, filter) }, id);
}

/**
 * A count that leads to the jobs which it counts.
 * @param {number} value
 * @param {Query} filter
 */
export function countLink(value, filter) {
  if (!value) return h('span', { class: 'muted' }, 0);
  return h('a', { class: filter.state === 'failed' ? 'count bad' : 'count', href: href('jobs', filter) }, count(value));
}

/**
 * @param {string} text
 * @param {Tone} tone
 */
export function badge(text, tone) {
  return h('span', { class: `badge ${tone}` }, text);
}

/** @param {string} state */
export function toneOf(state) {
  return stateTones[state] ?? 'plain';
}

/** @param {string} state */
export function stateBadge(state) {
  return badge(state, toneOf(state));
}

/**
 * Gives nothing where no price is known, which is not the same as free.
 * @param {Cost} spent
 */
export function cost({ cost_usd: usd, unpriced_requests: unpriced }) {
  return usd !== undefined && `${unpriced ? 'at least ' : ''}${dollars(usd)}`;
}

/**
 * @param {Cost & {max_cost_usd?: number}} spent
 * @returns {[string, Content][]} Facts for details.
 */
export function costFacts(spent) {
  const { wasted_usd: wasted, unpriced_requests: unpriced, max_cost_usd: most } = spent;
  return [
    ['Cost', cost(spent)],
    ['Wasted', wasted && dollars(wasted)],
    ['No price for', unpriced && counted(unpriced, 'call')],
    ['Max cost', most !== undefined && dollars(most)],
  ];
}

/** @param {string | undefined} time */
export function when(time) {
  return time ? h('time', { datetime: time, title: new Date(time).toString() }, relative(time)) : none();
}

export function none() {
  return h('span', { class: 'muted' }, '–');
}

/** @param {Content} content */
export function note(content) {
  return h('div', { class: 'note' }, content);
}

/**
 * @param {Content} title
 * @param {...Content} actions
 */
export function heading(title, ...actions) {
  return h('div', { class: 'heading', 'data-key': 'heading' }, h('h1', {}, title), h('div', { class: 'actions' }, ...actions));
}

/**
 * @param {string} title
 * @param {...Content} content
 */
export function card(title, ...content) {
  return h('section', { class: 'card', 'data-key': title }, h('h2', {}, title), ...content);
}

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {Content} text
 */
export function banner(tone, title, text) {
  return h('p', { class: `banner ${tone}`, 'data-key': title }, h('strong', {}, title), ' ', text);
}

/**
 * @param {string} title
 * @param {Content} advice
 * @param {Content} [action]
 */
export function empty(title, advice, action) {
  return h('div', { class: 'card empty', 'data-key': title }, h('h2', {}, title), h('p', {}, advice), action);
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {string} [kind]
 */
export function button(label, onclick, kind) {
  return h('button', { type: 'button', class: kind, onclick }, label);
}

/**
 * @param {string} label
 * @param {Content} control
 */
export function field(label, control) {
  return h('label', { class: 'field' }, h('span', {}, label), control);
}

/**
 * @param {import('./dom.js').Attributes & {value: string}} attributes
 * @param {string[]} options The empty one stands for all.
 */
export function select(attributes, options) {
  const offered = new Set([...options, attributes.value]);
  return h('select', attributes, [...offered].map((value) => h('option', { value, selected: value === attributes.value }, value || 'All')));
}

/**
 * Links that choose between views of one page.
 * @param {string} label
 * @param {[text: string, address: string, current: boolean][]} choices
 */
export function switcher(label, choices) {
  return h('nav', { class: 'switcher', 'aria-label': label },
    choices.map(([text, address, current]) => h('a', { href: address, 'aria-current': current && 'true' }, text)));
}

/**
 * A bar that is filled from the left by each part in turn.
 * @param {string} label
 * @param {number} total
 * @param {...[value: number, tone: Tone]} parts
 */
export function meter(label, total, ...parts) {
  let filled = 0;
  const marks = parts.map(([value, tone]) => {
    const width = total ? Math.min(100 - filled, (100 * value) / total) : 0;
    filled += width;
    return svg('rect', { class: `mark ${tone}`, x: filled - width, width, height: 1 });
  });
  const meaning = { role: 'progressbar', 'aria-label': label, 'aria-valuenow': Math.floor(filled) };
  return svg('svg', { class: 'meter', viewBox: '0 0 100 1', preserveAspectRatio: 'none', ...meaning }, marks);
}

/**
 * On a narrow screen each row becomes a card, whose cells carry their column's name.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 * @param {([name: string, cell: (row: Row) => Content, kind?: string] | false)[]} columns
 */
export function table(rows, keyOf, columns) {
  const shown = columns.filter((column) => column !== false);
  return h('div', { class: 'card table', 'data-key': 'table' }, h('table', {},
    h('thead', {}, h('tr', {}, shown.map(([name, , kind]) => h('th', { scope: 'col', class: kind }, h('span', {}, name))))),
    h('tbody', { 'data-key': shown[0][0] }, rows.map((row) => h('tr', { 'data-key': keyOf(row) },
      shown.map(([name, cell, kind]) => h('td', { class: kind, 'data-column': name }, cell(row))))))));
}

/**
 * A cursor leads only onwards, so the address keeps the trail of those before it.
 * @param {string} page
 * @param {Query} query
 * @param {string | undefined} next
 */
export function pager(page, query, next) {
  const trail = [...new URLSearchParams(address().query.trail).keys()];
  const link = (/** @type {string} */ label, /** @type {string[]} */ cursors) => h('a', {
    class: 'button', 'data-key': label, href: href(page, { ...query, cursor: cursors.at(-1), trail: cursors.slice(0, -1).map(encodeURIComponent).join('&') }),
  }, label);
  return (query.cursor || next) && h('nav', { class: 'actions', 'aria-label': 'Pages' },
    query.cursor && [link('First page', []), link('Previous page', trail)],
    next && link('Next page', query.cursor ? [...trail, query.cursor, next] : [next]));
}

/** @param {[name: string, value: Content][]} facts Those without a value are left out. */
export function details(facts) {
  return h('dl', {}, facts.filter(([, value]) => value).map(([name, value]) =>
    h('div', { 'data-key': name }, h('dt', {}, name), h('dd', {}, value))));
}
