// Tiles of one figure, and charts of a history's steps as SVG that stretches to its box.
import { h, svg } from './dom.js';
import { compact, count } from './format.js';
import { note } from './parts.js';

/** @typedef {{name: string, tone: import('./types.js').Tone, values: number[]}} Series */

const height = 100;

/**
 * @param {string} title
 * @param {import('./dom.js').Content} value
 * @param {import('./dom.js').Content} remark
 * @param {import('./types.js').Tone | false} tone
 */
export function tile(title, value, remark, tone = false) {
  return h('section', { class: 'card tile', 'data-key': title }, h('h2', {}, title), h('div', { class: `value ${tone || ''}` }, value), note(remark));
}

/**
 * Gives the least round number that is not below value.
 * @param {number} value
 */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * ([2, 4, 6, 8].find((times) => times * unit >= value) ?? 10);
}

/** @param {number[][]} lists */
export function sumByStep(lists) {
  return (lists[0] ?? []).map((_, step) => lists.reduce((sum, list) => sum + list[step], 0));
}

/**
 * @param {Series[]} stack
 * @param {number} top
 */
function bars(stack, top) {
  const floors = stack[0].values.map(() => height);
  return stack.map(({ tone, values }) => {
    const shapes = values.map((value, step) => {
      // One failure among thousands of successes must still show.
      const size = value && Math.max(3, (value / top) * height);
      floors[step] -= size;
      return size ? `M${step + 0.14} ${floors[step].toFixed(1)}h.72v${size.toFixed(1)}h-.72z` : '';
    });
    return svg('path', { class: `mark ${tone}`, d: shapes.join('') });
  });
}

/**
 * @param {number} steps
 * @param {Record<string, string>} attributes
 * @param {import('./dom.js').Content} content
 */
function canvas(steps, attributes, content) {
  return svg('svg', { viewBox: `0 0 ${steps} ${height}`, preserveAspectRatio: 'none', role: 'img', ...attributes }, content);
}

/** @param {Series[]} stack */
export function sparkline(stack) {
  const top = Math.max(1, ...sumByStep(stack.map((series) => series.values)));
  const label = stack.map(({ name, values }) => `${count(values.reduce((a, b) => a + b))} ${name}`).join(', ');
  return canvas(stack[0].values.length, { class: 'sparkline', 'aria-label': label }, [svg('title', {}, label), bars(stack, top)]);
}

/**
 * @param {string} title
 * @param {string} summary
 * @param {import('./types.js').History} history
 * @param {Series} series
 */
export function chart(title, summary, history, series) {
  const steps = series.values.length;
  const top = ceiling(Math.max(...series.values));
  const clock = (/** @type {number} */ step) =>
    new Date(Date.parse(history.start) + step * history.step_seconds * 1000).toLocaleTimeString([], { timeStyle: 'short', hourCycle: 'h23' });

  return h('figure', { class: 'card chart' },
    h('figcaption', {}, h('h2', {}, title), h('span', { class: 'muted' }, summary)),
    h('div', { class: 'y axis', 'aria-hidden': 'true' }, [top, top / 2, 0].map((value) => h('span', {}, compact(value)))),
    canvas(steps, { class: 'plot', 'aria-label': `${title}: ${summary}` }, [
      svg('path', { class: 'grid', d: [0, height / 2, height].map((y) => `M0 ${y}H${steps}`).join('') }),
      bars([series], top),
      series.values.map((value, step) =>
        svg('rect', { class: 'step', x: step, width: 1, height }, svg('title', {}, `${clock(step)}: ${count(value)} ${series.name}`))),
    ]),
    !series.values.some(Boolean) && h('p', { class: 'note nothing' }, `No jobs ${series.name}`),
    h('div', { class: 'x axis', 'aria-hidden': 'true' }, [clock(0), clock(steps / 2), 'now'].map((text) => h('span', {}, text))));
}
