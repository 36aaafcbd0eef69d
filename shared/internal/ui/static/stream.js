// Follows the text and the progress of a job's latest run.
import { path, request, sentenceOf } from './api.js';

/** @import { Job, Visit } from './types.js' */

export class Stream {
  text = '';
  progress = 0;
  /** Why it cannot be followed, or empty. */
  trouble = '';
  /** @type {AbortController | undefined} */
  #open;
  #visit;
  #drawing = false;
  #lastEventId = '';
  /** @type {Pick<Job, 'started_at' | 'finished_at'>} The run that the text is of, and the end up to which it was read. */
  #run = {};

  /** @param {Visit} visit */
  constructor(visit) {
    this.#visit = visit;
    const { signal } = visit;
    signal.addEventListener('abort', () => this.#open?.abort());
    // An open stream holds a Lambda, so there is none that nobody sees.
    document.addEventListener('visibilitychange', () => document.hidden && this.#open?.abort(), { signal });
  }

  /**
   * Opens the stream while there may be new text, and once for what a finished job has left.
   * @param {Job} job
   */
  follow(job) {
    // An open stream is told of a new run by a reset.
    if (!this.#open && job.started_at !== this.#run.started_at) this.#clear();
    this.#run.started_at = job.started_at;
    const replayed = job.finished_at && job.finished_at === this.#run.finished_at;
    if (this.#open || replayed || !hasText(job) || document.hidden || this.#visit.signal.aborted) return;

    const { signal } = (this.#open = new AbortController());
    this.#read(job, signal)
      .then(() => (this.#run.finished_at = job.finished_at), (error) => (this.trouble = signal.aborted ? '' : sentenceOf(error)))
      .finally(() => {
        this.#open = undefined;
        this.#drawSoon();
      });
  }

  /**
   * An EventSource would not say why it was refused.
   * @param {Job} job
   * @param {AbortSignal} signal
   */
  async #read(job, signal) {
    const response = await request(path`v1/jobs/${job.id}/events`, { headers: { 'Last-Event-ID': this.#lastEventId }, signal });
    this.trouble = '';
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = '', piece; (piece = (await reader?.read())?.value) !== undefined;) {
      const events = (rest + piece).split('\n\n');
      rest = events.pop() ?? '';
      for (const event of events) {
        const [, id, name, data] = /^id: (\S*)\nevent: (\w+)\ndata: ([^]*)$/.exec(event) ?? [];
        if (!name) continue;
        this.#take(job, name, JSON.parse(data));
        this.#lastEventId = id;
      }
      this.#drawSoon();
    }
  }

  /**
   * @param {Job} job As it was when the stream was opened.
   * @param {string} name
   * @param {any} data
   */
  #take(job, name, data) {
    if (name === 'delta') this.text += data.text;
    if (name === 'progress') this.progress = data.progress;
    if (name === 'reset') this.#clear();
    if (name === 'state' && data.state !== job.state) this.#visit.refresh();
  }

  #clear() {
    this.text = '';
    this.progress = 0;
    this.#lastEventId = '';
  }

  #drawSoon() {
    if (this.#drawing) return;
    this.#drawing = true;
    requestAnimationFrame(() => {
      this.#drawing = false;
      this.#visit.redraw();
    });
  }
}

/**
 * A queued job's text is of a run that has been given up, unless it is there for whoever is to signal.
 * @param {Job} job
 */
export function hasText(job) {
  return job.state === 'queued' ? job.waiting?.reason === 'signal' : Boolean(job.started_at);
}
