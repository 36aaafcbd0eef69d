// The buttons that change something.
import { call, path } from './api.js';
import { ask, perform } from './dialog.js';
import { h } from './dom.js';
import { counted } from './format.js';
import { askForLimits } from './limits.js';
import { banner, button, field, href, select } from './parts.js';

/** @import { QueueStatus } from './condition.js' */
/** @import { Batch, Job, Visit } from './types.js' */

/** @type {Record<string, unknown>} */
const trialInputs = {
  echo: { hello: 'world' },
  'llm.chat': { model: 'gpt-4.1-mini', stream: true, messages: [{ role: 'user', content: 'What is a sluice?' }] },
  'image.compose': { width: 640, height: 240, background: '#0d7490', layers: [{ text: 'Hello, Sluice', x: 48, y: 80, size: 64, color: 'white' }] },
};

/**
 * The idempotency key of each trial request that has had no answer yet, by its text.
 * @type {Map<string, string>}
 */
const unanswered = new Map();

/** @param {string} request */
async function submitOnce(request) {
  const key = unanswered.get(request) ?? `trial-${crypto.getRandomValues(new Uint32Array(4)).join('-')}`;
  unanswered.set(request, key);
  const job = await call('POST', 'v1/jobs', request, hasOwnKey(request) ? {} : { 'Idempotency-Key': key });
  unanswered.delete(request);
  return job;
}

/** @param {string} request */
function hasOwnKey(request) {
  try {
    return Boolean(JSON.parse(request).idempotency_key);
  } catch {
    return false; // The API says what is wrong with it.
  }
}

/** @param {Visit} visit */
export function trialButton({ may, me }) {
  const kinds = me.kinds ?? Object.keys(trialInputs);
  const example = (/** @type {string} */ kind) => JSON.stringify({ kind, input: trialInputs[kind] ?? {} }, null, 2);
  return may.submit && button('Submit a job', () => {
    const request = h('textarea', { name: 'request', rows: 13, required: true, spellcheck: 'false' }, example(kinds[0]));
    const onchange = (/** @type {{target: HTMLSelectElement}} */ event) => (request.value = example(event.target.value));
    ask({
      title: 'Submit a trial job',
      body: [field('Start from', select({ name: 'example', value: kinds[0], onchange }, kinds)), field('The body of POST /v1/jobs', request)],
      verb: 'Submit',
      async run(fields) {
        const job = await submitOnce(fields.request);
        location.hash = href(path`jobs/${job.id}`);
        return 'The job is submitted.';
      },
    });
  }, 'primary');
}

/** @param {QueueStatus} queue */
export function queueButtons(queue) {
  const change = async (/** @type {object} */ patch, /** @type {string} */ outcome) => {
    await call('PATCH', path`v1/queues/${queue.name}`, patch);
    return outcome;
  };
  const pause = () => ask({
    title: `Pause ${queue.name}?`,
    body: h('p', {}, 'Running jobs finish, and no other starts. New jobs are still accepted, and deadlines still pass.'),
    verb: 'Pause',
    destructive: true,
    run: () => change({ paused: true }, `The queue ${queue.name} is paused.`),
  });
  const resume = () => perform(() => change({ paused: false }, `The queue ${queue.name} is resumed.`));
  return [queue.paused ? button('Resume', resume) : button('Pause', pause), button('Limits', () => askForLimits(queue))];
}

/**
 * Makes a button that asks first.
 * @param {string} verb
 * @param {string} title
 * @param {import('./dom.js').Content} body
 * @param {() => Promise<import('./dialog.js').Outcome>} run
 */
function confirmed(verb, title, body, run) {
  return button(verb, () => ask({ title, body, verb, destructive: true, run }));
}

export function twiceWarning() {
  return banner('warn', 'The work could be done twice.', 'The last attempt may have taken effect: a mail sent, a request served or a call paid for. Check that first.');
}

/** @param {Job} job */
export function jobButton(job) {
  const post = (/** @type {string} */ action, /** @type {string} */ outcome) => () => call('POST', path`v1/jobs/${job.id}/${action}`).then(() => outcome);
  if (job.state === 'queued' || job.state === 'running') {
    return confirmed('Cancel job', 'Cancel this job?', h('p', {}, `${job.id} stops, and so do the jobs that come after it.`), post('cancel', 'The job is cancelled.'));
  }
  // These come back only with the job that called them, or that failed first.
  if (job.state === 'done' || job.parent || job.error?.code === 'dependency_failed') return undefined;
  const wasCutShort = job.if_lost === 'fail' && job.attempts.at(-1)?.error?.code === 'cancelled';
  const body = [h('p', {}, `${job.id} starts its attempts and its deadline afresh.`), (job.error?.code === 'outcome_unknown' || wasCutShort) && twiceWarning()];
  return confirmed('Retry', 'Retry this job?', body, post('retry', 'The job is queued again.'));
}

/** @param {Batch} batch */
export function batchButtons({ id, state, counts }) {
  async function retry() {
    const { left } = await call('POST', path`v1/batches/${id}/retry`, { at_most: counts.failed });
    if (!left) return 'The failed lines are being queued again.';
    return { warning: `Left ${counted(left, 'line')} whose outcome is unknown, or that cannot run.${left < counts.failed ? ' The others are being queued again.' : ''}` };
  }
  const cancel = () => call('POST', path`v1/batches/${id}/cancel`).then(() => 'The batch is cancelled.');
  return [
    counts.failed > 0 && state !== 'cancelled'
      && confirmed('Retry failed', `Retry ${counted(counts.failed, 'failed job')}?`, h('p', {}, `The failed lines of ${id} run again, unless their outcome is unknown.`), retry),
    (state === 'loading' || state === 'running')
      && confirmed('Cancel batch', 'Cancel this batch?', h('p', {}, `The unfinished lines of ${id} stop. Finished ones keep their results.`), cancel),
  ];
}
