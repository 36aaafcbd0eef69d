// Signs in, shows the page that the address names, and keeps it fresh.
import { get, key, Problem, rightsOf, sentenceOf } from './api.js';
import { byId, h, show, withFields } from './dom.js';
import { banner, button, empty, field, href } from './parts.js';

/** @import { Caller, Page, Visit } from './types.js' */

// Each page's module is fetched when first needed: on Lambda, every request in flight is one instance.
/** @type {Record<string, {title: string, forOverseers?: boolean, load: (id: string) => Promise<{default: Page}>}>} */
const pages = {
  '': { title: 'Overview', load: () => import('./overview.js') },
  jobs: { title: 'Jobs', load: (id) => (id ? import('./job.js') : import('./jobs.js')) },
  failures: { title: 'Failures', forOverseers: true, load: () => import('./failures.js') },
  tenants: { title: 'Tenants', load: () => import('./tenants.js') },
  batches: { title: 'Batches', load: () => import('./batches.js') },
  schedules: { title: 'Schedules', load: () => import('./schedules.js') },
};

const main = byId('page');
/** @type {Caller | undefined} */
let me;
let stay = new AbortController();
let shownPlace = '';

function address() {
  const [, name = '', id = '', query = ''] = /^#\/?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  // Unlike decodeURIComponent, this takes a stray % as it is.
  return { name, id: new URLSearchParams(`id=${id}`).get('id') ?? '', query: Object.fromEntries(new URLSearchParams(query)) };
}

function showTop() {
  const { name } = address();
  const offered = Object.entries(pages).filter(([to, page]) => (me?.role === 'monitor' ? to === '' : !page.forOverseers || me?.role !== 'tenant'));
  const find = withFields(({ id }) => {
    const typed = id.trim();
    if (typed) location.hash = href(`${typed.startsWith('batch_') ? 'batches' : 'jobs'}/${encodeURIComponent(typed)}`);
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

// Rows must not move from under the pointer or the keyboard.
function isAiming() {
  return Boolean(main.querySelector('.shifting tbody:is(:hover, :focus-within)'));
}

async function visit() {
  stay.abort();
  const { signal } = (stay = new AbortController());
  const { name, id, query } = address();
  const page = Object.hasOwn(pages, name) ? pages[name] : undefined;
  /** @type {Visit | undefined} */
  let state;
  /** @type {Awaited<ReturnType<Page>> | undefined} */
  let view;
  /** @type {unknown} */
  let trouble;
  let timer = 0;
  let reads = 0;

  function redraw() {
    if (signal.aborted) return;
    const stale = Boolean(trouble) && banner('warn', 'Out of date.', `${sentenceOf(trouble)} Trying again…`);
    show(main, view ? [stale, view()].flat(3) : errorView(trouble));
  }

  async function read() {
    me ??= /** @type {Caller} */ (await get('v1/me'));
    if (!page) throw new Problem(404, 'the dashboard has no such page');
    state ??= { me, may: rightsOf(me), id, query, signal, redraw, refreshMs: 4000 };
    return (await page.load(id)).default(state);
  }

  async function refresh() {
    clearTimeout(timer);
    const turn = ++reads;
    const [outcome] = await Promise.allSettled([read()]);
    if (signal.aborted || turn !== reads) return;
    trouble = outcome.status === 'rejected' ? outcome.reason : undefined;
    if (trouble instanceof Problem && trouble.status === 401) return showSignIn(key.get() && sentenceOf(trouble));
    if (outcome.status === 'fulfilled') view = outcome.value;
    if (isRefusal(trouble)) view = undefined;
    showTop();
    redraw();
    if (!isRefusal(trouble) && (trouble || state?.refreshMs)) wait();
  }

  function wait() {
    timer = setTimeout(() => signal.aborted || (document.hidden || isAiming() ? wait() : refresh()), state?.refreshMs || 4000);
  }

  addEventListener('stale', refresh, { signal });
  document.addEventListener('visibilitychange', () => state?.refreshMs && !document.hidden && refresh(), { signal });
  document.title = `${id || page?.title || 'Not found'} · Sluice`;
  const moved = shownPlace !== '' && shownPlace !== `${name}/${id}`;
  shownPlace = `${name}/${id}`;
  if (moved && me) {
    document.querySelector('dialog')?.close();
    showTop();
    main.replaceChildren(h('p', { class: 'empty' }, 'Loading…'));
    main.focus({ preventScroll: true });
  }
  await refresh();
  if (query.cursor) scrollTo(0, 0);
}

addEventListener('hashchange', visit);
addEventListener('keydown', (event) => {
  if (event.key !== '/' || !me || me.role === 'monitor' || document.activeElement?.matches('input, textarea, select, dialog *')) return;
  event.preventDefault();
  byId('find').focus();
});
showTop();
visit();
