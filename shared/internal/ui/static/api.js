// Calls the public API. Paths are relative to /ui, so a stage's prefix is kept.

// The key lasts as long as the tab, and is never in a cookie or an address.
const keyItem = `sluice key for ${location.pathname}`;
const patience = 30_000;
// These act in the operator's name, so a tenant's key has them only where it names them.
const operatorKinds = ['email.send', 'lambda.invoke'];

let clockOffset = 0;

export class Problem extends Error {
  /**
   * @param {number} status Zero if there was no answer.
   * @param {string} detail
   * @param {string} [code]
   */
  constructor(status, detail, code) {
    super(detail);
    this.status = status;
    this.code = code;
  }
}

export const key = {
  get: () => sessionStorage.getItem(keyItem) ?? '',
  set: (/** @type {string} */ value) => sessionStorage.setItem(keyItem, value),
  forget: () => sessionStorage.removeItem(keyItem),
};

/**
 * What a key may do, by the API's own rules. No page offers more.
 * @param {import('./types.js').Caller} caller
 */
export function rightsOf({ role, kinds }) {
  const submit = role === 'admin' || role === 'service' || role === 'tenant';
  return {
    admin: role === 'admin',
    oversee: role !== 'tenant',
    /** To cancel, and to submit some kind or other. */
    submit,
    setPlans: role === 'admin' || role === 'service',
    /** To redrive without naming a kind. */
    redrive: submit && !kinds,
    /** To submit, retry or signal a job of this kind. */
    run: (/** @type {string} */ kind) => submit && (kinds ? kinds.includes(kind) : role !== 'tenant' || !operatorKinds.includes(kind)),
  };
}

/** The server's time in ms, so that ages are right where the browser's clock is not. */
export function now() {
  return Date.now() + clockOffset;
}

/**
 * Gives a query string with its question mark, and without the empty values.
 * @param {Record<string, string | undefined>} values
 */
export function queryOf(values) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) {
    if (value) query.set(name, value);
  }
  return query.size ? `?${query}` : '';
}

/**
 * Gives a reply whose body is yet to be read, or throws a Problem.
 * @param {string} path
 * @param {RequestInit} options
 */
export async function request(path, options = {}) {
  const headers = new Headers(options.headers);
  if (key.get()) headers.set('Authorization', `Bearer ${key.get()}`);
  if (options.body) headers.set('Content-Type', 'application/json');
  const response = await fetch(path, { ...options, headers }).catch(unanswered);
  // The header is cut to whole seconds, so a small difference says nothing.
  const offset = Date.parse(response.headers.get('Date') ?? '') - Date.now();
  clockOffset = Math.abs(offset) > 3000 ? offset : 0;
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Problem(response.status, refusal.detail ?? refusal.message ?? `the answer has status ${response.status}`, refusal.code);
}

/** @returns {never} */
function unanswered() {
  throw new Problem(0, 'the API does not answer');
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
export async function textOf(path, options = {}) {
  const response = await request(path, { ...options, signal: AbortSignal.timeout(patience) });
  return response.text().catch(unanswered);
}

/**
 * @param {string} text
 * @param {Parameters<typeof JSON.parse>[1]} [reviver]
 */
export function parse(text, reviver) {
  try {
    return JSON.parse(text || '{}', reviver);
  } catch {
    throw new Problem(0, 'the answer is not JSON');
  }
}

/**
 * Gives the reply's JSON, or throws a Problem.
 * @param {string} method
 * @param {string} path
 * @param {object | string} [body] A string is JSON already.
 * @param {Record<string, string>} [headers]
 * @returns {Promise<any>}
 */
export async function call(method, path, body, headers) {
  return parse(await textOf(path, { method, headers, body: typeof body === 'object' ? JSON.stringify(body) : body }));
}

/**
 * @param {string} path
 * @param {Record<string, string | undefined>} query
 */
export function get(path, query = {}) {
  return call('GET', path + queryOf(query));
}

/**
 * A template tag for a path, which escapes each value as one segment.
 * @param {TemplateStringsArray} parts
 * @param {...string} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** @param {unknown} error */
export function sentenceOf(error) {
  const text = error instanceof Error ? error.message : String(error);
  // A refusal may begin with a field's name, whose case matters.
  const opened = /^\S+:/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1);
  return opened.replace(/\.?$/, '.');
}
