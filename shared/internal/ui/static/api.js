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
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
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
 * Gives the reply's JSON, or throws a Problem.
 * @param {string} method
 * @param {string} path
 * @param {object | string} [body] A string is JSON already.
 * @returns {Promise<any>}
 */
export async function call(method, path, body) {
  const headers = new Headers();
  if (key.get()) headers.set('Authorization', `Bearer ${key.get()}`);
  if (body) headers.set('Content-Type', 'application/json');
  let response, text;
  try {
    const sent = typeof body === 'object' ? JSON.stringify(body) : body;
    response = await fetch(path, { method, headers, body: sent, signal: AbortSignal.timeout(patience) });
    text = await response.text();
  } catch {
    throw new Problem(0, 'the API does not answer');
  }
  // The header is cut to whole seconds, so a small difference says nothing.
  const offset = Date.parse(response.headers.get('Date') ?? '') - Date.now();
  clockOffset = Math.abs(offset) > 3000 ? offset : 0;

  let reply;
  try {
    reply = JSON.parse(text || '{}', keepLongIntegers);
  } catch {
    throw new Problem(response.status, `the answer (status ${response.status}) is not JSON`);
  }
  if (!response.ok) throw new Problem(response.status, reply.detail ?? reply.message ?? `the answer has status ${response.status}`);
  return reply;
}

/**
 * Where the browser can, shows a 64-bit id in a job's input as it is, not rounded.
 * @param {string} _
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepLongIntegers(_, value, context) {
  const rounded = typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return rounded && context?.source ? Reflect.get(JSON, 'rawJSON')(context.source) : value;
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
