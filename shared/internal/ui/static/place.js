// Where the user is: the address, and how far each page was scrolled when it was left.

/** @typedef {ReturnType<typeof address>} Place */

/** @type {Map<string, number>} */
const scrolls = new Map();

// A page is still empty when the browser would scroll it.
history.scrollRestoration = 'manual';

export function address() {
  const [, name = '', id = '', query = ''] = /^#\/?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  // Unlike decodeURIComponent, this takes a stray % as it is.
  return { name, id: new URLSearchParams(`id=${id}`).get('id') ?? '', query: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {Place} place */
function keyOf({ name, id, query }) {
  return JSON.stringify([name, id, Object.entries(query).sort()]);
}

/**
 * Notes the scroll position of the place that is left, and gives that for the next.
 * @param {Place | undefined} from
 * @param {Place} to
 */
export function scrollFor(from, to) {
  const revisited = history.state === 'seen';
  history.replaceState('seen', '');
  if (!from) return 0;
  scrolls.set(keyOf(from), scrollY);
  const samePage = from.name === to.name && from.id === to.id;
  // A job's own link back is a new entry in the history.
  if (revisited || (from.id && !samePage)) return scrolls.get(keyOf(to)) ?? 0;
  return samePage && from.query.cursor === to.query.cursor ? scrollY : 0;
}
