// Draws a graph's jobs from left to right, each after its parents.
import { get, path } from './api.js';
import { h, svg } from './dom.js';
import { counted, reasonOf } from './format.js';
import { card, href, note, toneOf } from './parts.js';

/** @import { Job } from './types.js' */

const [width, height, across, down] = [176, 46, 224, 62];
const mostLetters = 21;

/**
 * Gives a graph's jobs in the order of its request.
 * @param {string} graph
 */
export async function readGraph(graph) {
  /** @type {Job[]} */
  const jobs = [];
  /** @type {string | undefined} */
  let cursor;
  do {
    const page = await get('v1/jobs', { graph, cursor, limit: '100' });
    jobs.push(...page.jobs);
    cursor = page.next_cursor;
  } while (cursor);
  return jobs.reverse();
}

/**
 * Puts each job one column right of its furthest parent.
 * @param {Job[]} jobs
 */
function layOut(jobs) {
  const byId = new Map(jobs.map((job) => [job.id, job]));
  /** @type {Map<string, {column: number, x: number, y: number}>} */
  const spots = new Map();
  /** @type {number[]} */
  const filled = [];
  /** @type {(job: Job) => {column: number, x: number, y: number}} */
  const spotOf = (job) => {
    let spot = spots.get(job.id);
    if (spot) return spot;
    const column = 1 + Math.max(-1, ...parentsOf(job).map((parent) => spotOf(parent).column));
    filled[column] = (filled[column] ?? 0) + 1;
    spots.set(job.id, (spot = { column, x: column * across, y: (filled[column] - 1) * down }));
    return spot;
  };
  const parentsOf = (/** @type {Job} */ job) => (job.after ?? []).flatMap((id) => byId.get(id) ?? []);
  jobs.forEach(spotOf);
  return { spotOf, parentsOf, size: { width: (filled.length - 1) * across + width, height: Math.max(...filled) * down } };
}

/**
 * A line that passes columns runs between their rows, or it would seem to join the jobs there.
 * @param {{x: number, y: number}} from
 * @param {{x: number, y: number}} to
 */
function edge(from, to) {
  const gap = across - width;
  const bend = (/** @type {number} */ x, /** @type {number} */ y, /** @type {number} */ toY) => `C${x + gap / 2} ${y} ${x + gap / 2} ${toY} ${x + gap} ${toY}`;
  const [x, y, toY, lane] = [from.x + width, from.y + height / 2, to.y + height / 2, from.y + (height + down) / 2];
  const course = to.x - from.x === across ? bend(x, y, toY) : `${bend(x, y, lane)}H${to.x - gap}${bend(to.x - gap, lane, toY)}`;
  return svg('path', { d: `M${x} ${y}${course}` });
}

/** @param {string} text */
function fitted(text) {
  return text.length > mostLetters ? `${text.slice(0, mostLetters - 1)}…` : text;
}

/**
 * @param {Job} job
 * @param {{x: number, y: number}} spot
 * @param {boolean} current
 */
function node(job, { x, y }, current) {
  const name = job.name ?? job.kind;
  const why = job.state === 'failed' ? job.error?.code : job.waiting && reasonOf(job.waiting).label.toLowerCase();
  // Only the job that broke is red, so that it stands out from those that it took along.
  const tone = job.error?.code === 'dependency_failed' ? 'warn' : toneOf(job.state);
  return svg('a', { class: tone, href: href(path`jobs/${job.id}`), 'data-key': name, 'aria-current': current && 'true' },
    svg('title', {}, [name, job.kind, job.state, why].filter(Boolean).join(' · ')),
    svg('rect', { x, y, width, height, rx: 8 }),
    svg('text', { x: x + 12, y: y + 19 }, fitted(name)),
    svg('text', { class: 'state', x: x + 12, y: y + 36 }, fitted(why ?? job.state)));
}

/**
 * @param {Job} shown
 * @param {Job[]} jobs
 */
export function graphCard(shown, jobs) {
  const { spotOf, parentsOf, size } = layOut(jobs);
  const tally = ['queued', 'running', 'done', 'failed', 'cancelled'].flatMap((state) => {
    const { length } = jobs.filter((job) => job.state === state);
    return length ? ` · ${length} ${state}` : [];
  });
  return card('Graph',
    h('div', { class: 'graph' }, svg('svg', size,
      svg('g', {}, jobs.flatMap((job) => parentsOf(job).map((parent) => edge(spotOf(parent), spotOf(job))))),
      jobs.map((job) => node(job, spotOf(job), job.id === shown.id)))),
    note([h('a', { href: href('jobs', { graph: shown.graph }) }, counted(jobs.length, 'job')), ...tally]));
}
