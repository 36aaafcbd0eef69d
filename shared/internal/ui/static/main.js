// Signs in, shows the page that the address names, and keeps it fresh.
import { get, key, Problem, rightsOf, sentenceOf } from './api.js';
import { byId, h, holdRows, show, withFields } from './dom.js';
import { banner, button, empty, field, href } from './parts.js';
import { address, scrollFor } from './place.js';

/** @import { Caller, Page, Visit } from './types.js' */

// Each page's module is fetched when first needed: on Lambda, every request in flight is one instance.
/** @type {Record<string, {title: string, forOverseers?: boolean, load: (id: string) => Promise<{default: Page}>}>} */
const pages = {
  '': { title: 'Overview', load: () => import('./overview.js') },
  jobs: { title: 'Jobs', load: (id) => (id ? import('./job.js') : import('./jobs.js')) },
  failures: { title: 'Failures', forOverseers: true, load: () => import('./failures.js') },
  tenants: { title: 'Tenants', load: () => import('./tenants.js') },
  batches: { title: 'Batches', load: (id) => (id ? import('./batch.js') : import('./batches.js')) },
  schedules: { title: 'Schedules', load: () => import('./schedules.js') },
  workers: { title: 'Workers', forOverseers: true, load: () => import('./workers.js') },
};

const main = byId('page');
/** @type {Caller | undefined} */
let me;
let stay = new AbortController();
/** @type {import('./place.js').Place | undefined} */
let shownPlace;

/** @param {string} to */
function go(to) {
  if (to === location.hash) visit();
  else location.hash = to;
}

function showTop() {
  const { name } = address();
  const offered = Object.entries(pages).filter(([to, page]) => (me?.role === 'monitor' ? to === '' : !page.forOverseers || me?.role !== 'tenant'));
  const find = withFields(({ id }) => {
    const typed = id.trim();
    if (typed) go(href(`${typed.startsWith('batch_') ? 'batches' : 'jobs'}/${encodeURIComponent(typed)}`));
    /** @type {HTMLInputElement} */ (byId('find')).value = '';
  });
  show(byId('top'), [
    h('a', { class: 'brand', href: '#/' }, h('img', { src: 'ui/logo.svg', alt: '', width: 26, height: 26 }), 'Sluice'),
    me && h('nav', { 'aria-label': 'Main' }, offered.map(([to, page]) => h('a', { href: href(to), 'aria-current': to === name && 'page' }, page.title))),
    me && h('div', { class: 'actions' },
      me.role !== 'monitor' && h('form', { role: 'search', onsubmit: find },
        h('input', { id: 'find', name: 'id', placeholder: 'Find by id  ( / )', 'aria-label': 'Find a job or batch by id', autocomplete: 'off' })),
      h('span', { class: 'role' }, me.tenant ?? me.role),
      key.get() && button('Sign out', () => showSignIn(''))),
  ]);
}

/** @param {string} refusal */
function showSignIn(refusal) {
  stay.abort();
  key.forget();
  me = undefined;
  showTop();
  const input = h('input', { name: 'key', type: 'password', required: true, pattern: '[ -~]+', autocomplete: 'current-password' });
  const onsubmit = withFields((fields) => {
    key.set(fields.key.trim());
    return visit();
  });
  main.replaceChildren(h('form', { class: 'card sign-in', onsubmit },
    h('h1', {}, 'Sign in'),
    h('p', { class: 'muted' }, 'Use any API key. You see and may do what its role allows. It is kept until this tab closes.'),
    // A password manager files the key under this name.
    h('input', { hidden: true, autocomplete: 'username', value: 'Sluice API key' }),
    field('API key', input),
    refusal && h('p', { class: 'banner bad', role: 'alert' }, refusal),
    h('button', { class: 'primary' }, 'Sign in')));
  input.focus();
}

/** @param {unknown} error */
function isRefusal(error) {
  return error instanceof Problem && error.status >= 400 && error.status < 500 && error.status !== 429;
}

/** @param {unknown} error */
function errorView(error) {
  if (isRefusal(error)) {
    const title = /** @type {Problem} */ (error).status === 404 ? 'Not found' : 'This cannot be shown';
    return empty(title, sentenceOf(error), h('a', { class: 'button', href: '#/' }, 'Go to the overview'));
  }
  // A browser remembers a module that failed to load, so only a reload helps there.
  return empty('Sluice cannot be read', sentenceOf(error), button('Try again', () => location.reload()));
}

async function visit() {
  stay.abort();
  const { signal } = (stay = new AbortController());
  const place = address();
  const { name, id, query } = place;
  const page = Object.hasOwn(pages, name) ? pages[name] : undefined;
  /** @type {Visit | undefined} */
  let state;
  /** @type {Awaited<ReturnType<Page>> | undefined} */
  let view;
  /** @type {unknown} */
  let trouble;
  let timer = 0;
  let reads = 0;
  let held = false;

  function redraw(mayHold = true) {
    if (signal.aborted) return;
    const wanted = h('div', {}, view ? view() : errorView(trouble));
    held = mayHold && holdRows(main, wanted);
    // The marks float, or they would move the rows themselves.
    const marks = h('div', { class: 'marks', role: 'status', 'data-key': 'marks' },
      view && Boolean(trouble) && banner('warn', 'Out of date.', `${sentenceOf(trouble)} Trying again…`),
      held && banner('plain', 'Rows held in place.', 'The list has changed, and follows once you leave it. Dim rows are no longer in it.'));
    show(main, [...wanted.childNodes, marks]);
  }

  async function read() {
    me ??= /** @type {Caller} */ (await get('v1/me'));
    if (!page) throw new Problem(404, 'the dashboard has no such page');
    state ??= { me, may: rightsOf(me), id, query, signal, redraw: () => view && redraw(), refresh, refreshMs: 4000 };
    return (await page.load(id)).default(state);
  }

  async function refresh(mayHold = true) {
    clearTimeout(timer);
    const turn = ++reads;
    const [outcome] = await Promise.allSettled([read()]);
    if (signal.aborted || turn !== reads) return;
    trouble = outcome.status === 'rejected' ? outcome.reason : undefined;
    if (trouble instanceof Problem && trouble.status === 401) return showSignIn(key.get() && sentenceOf(trouble));
    if (outcome.status === 'fulfilled') view = outcome.value;
    if (isRefusal(trouble)) view = undefined;
    showTop();
    redraw(mayHold);
    if (!isRefusal(trouble)) wait();
  }

  function wait() {
    timer = setTimeout(() => signal.aborted || (document.hidden ? wait() : refresh()), (!trouble && state?.refreshMs) || 4000);
  }

  // What the user's own action has changed is shown at once.
  addEventListener('stale', () => refresh(false), { signal });
  document.addEventListener('visibilitychange', () => !document.hidden && refresh(), { signal });
  for (const leaving of ['pointerout', 'focusout']) {
    main.addEventListener(leaving, () => held && requestAnimationFrame(() => redraw()), { signal });
  }
  document.title = `${id || page?.title || 'Not found'} · Sluice`;
  const scroll = scrollFor(shownPlace, place);
  const moved = shownPlace && (shownPlace.name !== name || shownPlace.id !== id);
  shownPlace = place;
  if (moved && me) {
    document.querySelector('dialog')?.close();
    showTop();
    main.replaceChildren(h('p', { class: 'empty' }, 'Loading…'));
    main.focus({ preventScroll: true });
  }
  await refresh(false);
  if (!signal.aborted) scrollTo(0, scroll);
}

addEventListener('hashchange', visit);
addEventListener('keydown', (event) => {
  if (event.key !== '/' || !me || me.role === 'monitor' || document.activeElement?.matches('input, textarea, select, dialog *')) return;
  event.preventDefault();
  byId('find').focus();
});
showTop();
visit();
