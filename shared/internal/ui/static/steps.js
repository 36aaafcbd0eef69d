// A job's durable steps, and the signal that one may wait for.
import { call, path } from './api.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { count, duration, secondsBetween } from './format.js';
import { button, card, field, jobLink, note, when } from './parts.js';

/** @import { Job, Step } from './types.js' */

const [mostSteps, mostLinks] = [100, 3];

/** @param {Job} job */
export function awaitedSignal({ waiting, steps }) {
  return waiting?.reason === 'signal' ? steps?.findLast((step) => step.signal && !step.finished_at)?.signal : undefined;
}

/** @param {Job} job */
export function signalButton(job) {
  const awaited = awaitedSignal(job);
  return button('Send a signal', () => {
    // Sent again after a lost answer, it counts once.
    const headers = { 'Idempotency-Key': crypto.getRandomValues(new Uint32Array(4)).join('-') };
    ask({
      title: 'Send a signal',
      body: [
        h('p', { class: 'muted' }, "The job's next wait of this name takes it. It cannot be taken back."),
        field('Name', h('input', { name: 'signal', value: awaited, required: true, autocomplete: 'off' })),
        field('Payload, as JSON. Empty means null', h('textarea', { name: 'payload', rows: 5, spellcheck: 'false', autofocus: Boolean(awaited) })),
      ],
      verb: 'Send',
      async run({ signal, payload }) {
        await call('POST', path`v1/jobs/${job.id}/signals/${signal.trim()}`, payload.trim() || 'null', headers);
        return 'The signal is sent.';
      },
    });
  }, awaited && 'primary');
}

/** @param {string[]} ids */
export function someLinks(ids) {
  return [...ids.slice(0, mostLinks).flatMap((id, i) => [i > 0 && ', ', jobLink(id)]), ids.length > mostLinks && ` and ${count(ids.length - mostLinks)} more`];
}

/** @param {Step} step */
function purpose({ type, signal, children = [] }) {
  if (type === 'signal') return ['a wait for ', h('code', {}, signal)];
  if (type === 'call') return ['a call of ', ...someLinks(children)];
  return [type === 'sleep' ? 'a sleep' : 'a stored value'];
}

/** @param {Job} job */
export function stepsCard({ steps, finished_at: ended }) {
  const course = (/** @type {Step} */ { type, started_at: started, finished_at: finished, until }) => {
    if (finished) return [when(started), type !== 'value' && `, for ${duration(secondsBetween(started, finished))}`];
    return ended ? ['Unfinished when the job ended'] : ['Waiting. It began ', when(started), ...(until ? [', and runs out ', when(until)] : [])];
  };
  // A step's value is not shown, so a finished one may have timed out or had a child fail: none is green.
  const item = (/** @type {Step} */ step) => h('li', { class: step.finished_at ? 'plain' : ended ? 'warn' : 'info' },
    h('strong', {}, step.name), ': ', purpose(step), note(course(step)));
  return steps && card('Steps',
    steps.length > mostSteps && note(`The last ${mostSteps} of ${count(steps.length)}.`),
    h('ol', { class: 'attempts' }, steps.slice(-mostSteps).map(item)));
}
