// The shapes that the API gives, as far as the dashboard reads them. No browser loads this file.

/** @typedef {'plain' | 'info' | 'good' | 'warn' | 'bad'} Tone */
/** @typedef {Record<string, string | undefined>} Query */
/** @typedef {{role: 'tenant' | 'service' | 'viewer' | 'admin' | 'monitor', tenant?: string, kinds?: string[]}} Caller */

/**
 * One stay at one address.
 * @typedef {object} Visit
 * @property {Caller} me
 * @property {ReturnType<typeof import('./api.js').rightsOf>} may
 * @property {string} id What follows the page's name in the address.
 * @property {Query} query
 * @property {AbortSignal} signal Ends with the stay.
 * @property {() => void} redraw Shows the last view again, without a call.
 * @property {() => void} refresh Reads again now.
 * @property {number} refreshMs A page may change it.
 */

/** @typedef {(visit: Visit) => Promise<() => import('./dom.js').Content>} Page Reads its data, and gives its view. */

/** @typedef {{code: string, message: string}} Failure */
/** @typedef {{reason: string, until?: string, ahead?: number, behind?: string, limit?: string}} Waiting */
/** @typedef {{cost_usd?: number, wasted_usd?: number, unpriced_requests?: number}} Cost */
/** @typedef {{name: string, type: string, started_at: string, finished_at?: string, until?: string, signal?: string, children?: string[]}} Step */
/** @typedef {{name: string, lambda?: boolean, kinds: string[]}} LiveWorker */
/** @typedef {{name: string, remote: boolean, workers: number, waiting: number, stranded: boolean}} KindLoad */
/** @typedef {{provider: string, model: string, id?: string, state: string, lines: number, answered: number, created_at: string, error?: Failure}} ProviderBatch */
/** @typedef {Record<'queued' | 'running' | 'done' | 'failed' | 'cancelled', number>} Counts */
/** @typedef {Record<'concurrency' | 'tenant_concurrency' | 'requests_per_minute' | 'tokens_per_minute', number>} Limits */
/** @typedef {{started_at: string, finished_at?: string, queue: string, request_id?: string, error?: Failure}} Attempt */

/**
 * @typedef {Limits & {
 *   name: string, paused: boolean, counts: Counts, configured: Limits, slots_used: number, oldest_queued_seconds: number,
 *   waiting?: Waiting, circuit: {state: 'closed' | 'open' | 'probing', tenants?: string[], cause?: string, probe_at?: string},
 * }} Queue
 * @typedef {Cost & {
 *   id: string, kind: string, queue: string, tenant: string, state: keyof Counts, priority?: string, input: any, result?: any,
 *   created_at: string, started_at?: string, finished_at?: string, run_at?: string, attempts: Attempt[], max_attempts?: number,
 *   waiting?: Waiting, progress?: number, error?: Failure, timeout?: string, deadline?: string, if_lost?: string, keep?: string,
 *   idempotency_key?: string, order_key?: string, after?: string[], batch?: string, custom_id?: string, callback_url?: string,
 *   graph?: string, name?: string, parent?: string, steps?: Step[], max_cost_usd?: number, free_retries?: Failure & {count: number},
 * }} Job
 * @typedef {{
 *   dispatcher_live: boolean, dispatcher_at?: string, reaper_at?: string, now: string, warnings: string[],
 *   redis: {used_bytes?: number, max_bytes?: number, policy?: string, full: boolean},
 * }} Status
 * @typedef {{start: string, step_seconds: number, queues: {name: string, done: number[], failed: number[], queued: number[]}[]}} History
 * @typedef {Cost & {
 *   id: string, tenant: string, state: string, counts: Counts, loaded: number, total: number, created_at: string, finished_at?: string,
 *   error?: Failure, errors?: {line: number, field?: string, message: string}[], callback_url?: string, max_cost_usd?: number,
 *   economy?: boolean, live_after?: string, provider_batches?: ProviderBatch[],
 * }} Batch
 */

export {};
