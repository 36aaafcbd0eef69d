// Questions to the user, and word of what came of them.
import { Problem, sentenceOf } from './api.js';
import { byId, h, withFields } from './dom.js';

/** @typedef {string | {warning: string}} Outcome What to tell the user. A warning is of less than was asked for. */

const noticeLasts = 6000;

/**
 * Good news goes by itself. Anything else stays until it has been seen.
 * @param {string} text
 * @param {import('./types.js').Tone} tone
 */
function notify(text, tone) {
  /** @type {() => void} */
  const dismiss = () => notice.remove();
  const notice = h('p', { class: `notice ${tone}` }, text, tone !== 'good' && [' ', h('button', { type: 'button', onclick: dismiss }, 'Dismiss')]);
  byId('notices').append(notice);
  if (tone === 'good') setTimeout(dismiss, noticeLasts);
}

/** @param {Outcome} outcome */
function report(outcome) {
  if (typeof outcome === 'string') notify(outcome, 'good');
  else notify(outcome.warning, 'warn');
  dispatchEvent(new Event('stale'));
}

/**
 * Says whether a request may have taken effect in spite of its error.
 * @param {unknown} error
 */
function isInDoubt(error) {
  return error instanceof Problem && (error.status === 0 || error.status >= 500);
}

/**
 * Does something harmless at once.
 * @param {() => Promise<Outcome>} run
 */
export async function perform(run) {
  try {
    report(await run());
  } catch (error) {
    notify(sentenceOf(error), 'bad');
  }
}

/**
 * Asks first. A refusal is shown in the dialog, which stays open with what was typed, or else in a notice.
 * @param {object} question
 * @param {string} question.title
 * @param {import('./dom.js').Content} question.body
 * @param {string} question.verb
 * @param {boolean} [question.destructive] Starts with the focus on the way out.
 * @param {(fields: Record<string, string>) => Promise<Outcome>} question.run
 */
export function ask({ title, body, verb, destructive, run }) {
  const refusal = h('p', { class: 'banner bad', role: 'alert', hidden: true });
  let busy = false;
  const onsubmit = withFields(async (fields) => {
    if (busy) return;
    busy = true;
    dialog.ariaBusy = 'true';
    try {
      report(await run(fields));
      dialog.close();
    } catch (error) {
      refusal.textContent = sentenceOf(error) + (isInDoubt(error) ? ' It may have been done all the same.' : '');
      refusal.hidden = false;
      if (!dialog.open) notify(`${title.replace(/\?$/, '')}: ${refusal.textContent}`, 'bad');
    }
    busy = false;
    dialog.ariaBusy = null;
  });
  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { 'aria-labelledby': 'question', onclose: () => dialog.remove() },
    h('form', { onsubmit, oninput: () => (refusal.hidden = true) },
      h('h2', { id: 'question' }, title),
      body,
      refusal,
      h('div', { class: 'actions' },
        h('button', { type: 'button', autofocus: destructive, onclick: () => dialog.close() }, 'Back'),
        h('button', { class: destructive ? 'danger' : 'primary' }, verb))));
  document.body.append(dialog);
  dialog.showModal();
}
