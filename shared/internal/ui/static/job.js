// One job: why it waits, what it has made, each attempt, and the jobs around it.
import { jobButton } from './actions.js';
import { get, parse, path, textOf } from './api.js';
import { h } from './dom.js';
import { bytes, count, counted, duration, reasonOf, secondsBetween } from './format.js';
import { graphCard, readGraph } from './graph.js';
import { detail } from './jobs.js';
import { banner, card, cost, costFacts, details, heading, href, jobLink, meter, note, stateBadge, table, when } from './parts.js';
import { awaitedSignal, signalButton, someLinks, stepsCard } from './steps.js';
import { hasText, Stream } from './stream.js';

/** @import { Attempt, Job, Page, Query, Visit } from './types.js' */

// Browsers take seconds to lay out megabytes of text.
const mostShown = 100_000;
const fileOrigins = [location.origin, document.querySelector('meta[name=file-origin]')?.getAttribute('content')];
/** @type {((source: string) => unknown) | undefined} */
const rawJSON = Reflect.get(JSON, 'rawJSON');

/** @type {WeakMap<Visit, {stream: Stream, preview?: string}>} */
const kept = new WeakMap();

/** @type {Page} */
export default async function jobPage(visit) {
  const { may } = visit;
  const reply = await textOf(path`v1/jobs/${visit.id}`);
  /** @type {Job} */
  const job = parse(reply);
  const memory = kept.get(visit) ?? { stream: new Stream(visit) };
  kept.set(visit, memory);
  const { stream } = memory;
  // Each read signs the link anew, which would start a player again.
  memory.preview ??= job.result?.url;

  const graph = job.graph ? await readGraph(job.graph) : [];
  /** @type {{jobs: Job[], next_cursor?: string} | undefined} */
  const children = job.steps?.some((step) => step.children) ? await get('v1/jobs', { parent: job.id, limit: '25' }) : undefined;
  stream.follow(job);
  // A failed or cancelled job may be retried from elsewhere. A done one can only go.
  const settled = !stream.trouble && [job, ...graph].every(({ state }) => state === 'done');
  visit.refreshMs = settled ? 30_000 : job.finished_at ? 4000 : 2000;

  const exact = parse(reply, keepDigits);
  const [input, result] = [exact.input, exact.result].map((value) => JSON.stringify(value, null, 2));
  // A batch's bad line has nothing to retry.
  const mayAct = job.finished_at ? may.run(job.kind) && job.kind !== 'batch.line' : may.submit;
  return () => {
    const progress = stream.progress || job.progress || 0;
    return [
      h('p', {}, wayBack(visit.query)),
      heading([h('span', { class: 'id' }, job.id), stateBadge(job.state)], job.steps && !job.finished_at && may.run(job.kind) && signalButton(job), mayAct && jobButton(job)),
      whyItWaits(job, graph),
      job.error && banner(job.state === 'failed' ? 'bad' : 'plain', `${job.error.code}:`, job.error.message),
      graph.length > 0 && graphCard(job, graph),
      h('div', { class: 'columns' },
        h('div', { class: 'stack' },
          job.state === 'running' && progress > 0 && card('Progress', meter('Progress', 1, [progress, 'info']), note(`${Math.floor(progress * 100)}%`)),
          textCard(job, stream),
          file(job, memory.preview),
          result && card('Result', block(result)),
          stepsCard(job),
          children && childTable(job, children),
          input && card('Input', block(input)),
          !rawJSON && note('This browser shows long numbers rounded. The API gives them as they are.')),
        h('div', { class: 'stack' }, attempts(job), facts(job))),
    ];
  };
}

/**
 * Leaves each number as it was written, where JavaScript would round it.
 * @param {string} _
 * @param {unknown} value
 * @param {{source: string}} [context]
 */
function keepDigits(_, value, context) {
  return typeof value === 'number' && rawJSON && context ? rawJSON(context.source) : value;
}

/** @param {Query} query That of the list which led here. */
function wayBack({ batch, ...query }) {
  return h('a', { href: href(batch ? path`batches/${batch}` : 'jobs', query) }, batch ? '← Batch' : '← Jobs');
}

/**
 * @param {Job} job
 * @param {Job[]} graph
 */
function whyItWaits(job, graph) {
  const { waiting, after = [] } = job;
  if (!waiting) return undefined;
  const { label, explanation, tone } = reasonOf(waiting);
  const signal = awaitedSignal(job);
  const parents = after.filter((id) => !graph.some((other) => other.id === id && other.state === 'done'));
  const children = job.steps?.flatMap((step) => (!step.finished_at && step.children) || []) ?? [];
  const causes = [
    waiting.behind && [' It is behind ', jobLink(waiting.behind)],
    waiting.ahead && [` It is behind ${counted(waiting.ahead, 'job')} in its lane of ${job.queue}`],
    waiting.limit && [' The limit is ', h('code', {}, waiting.limit)],
    signal && [' Its name is ', h('code', {}, signal)],
    waiting.reason === 'dependencies' && parents.length > 0 && [' It comes after ', ...someLinks(parents)],
    waiting.reason === 'children' && children.length > 0 && [' It has called ', ...someLinks(children)],
    waiting.reason === 'provider_batch' && job.batch && [' See ', jobLink(job.batch)],
  ];
  return banner(tone, `Waiting: ${label.toLowerCase()}.`, [explanation, ...causes.flatMap((cause) => (cause ? [...cause, '.'] : []))]);
}

/**
 * @param {Job} job
 * @param {Stream} stream
 */
function textCard(job, stream) {
  const reply = replyOf(job);
  const text = reply || (hasText(job) && stream.text);
  const trouble = !reply && hasText(job) && stream.trouble;
  const live = job.state === 'running';
  return (text || trouble) && card('Text',
    trouble && banner('warn', 'Any new text cannot be followed now.', `${trouble} Trying again…`),
    text && (live ? tail(text) : block(text, 'prose')),
    text && job.finished_at && job.state !== 'done' && note('This is no answer: it is as far as the last attempt came.'));
}

/** @param {string} text */
function tail(text) {
  return [
    h('pre', { class: 'prose', tabindex: 0, 'data-follow': true }, text.slice(-mostShown)),
    text.length > mostShown && note(`The last ${count(mostShown)} of ${count(text.length)} characters.`),
  ];
}

/**
 * @param {Job} job
 * @param {{jobs: Job[], next_cursor?: string}} children
 */
function childTable(job, { jobs, next_cursor: more }) {
  const listed = (/** @type {string} */ label, /** @type {string} */ state) => h('a', { href: href('jobs', { parent: job.id, state }) }, label);
  return [
    table(jobs, (child) => child.id, [
      ['Child', (child) => [jobLink(child.id), note([child.kind, cost(child) && ` · ${cost(child)}`])]],
      ['State', (child) => stateBadge(child.state)],
      ['Detail', detail, 'wide half'],
    ]),
    more && note([`These are the last ${jobs.length}. See `, listed('all children', ''), ', or ', listed('those that failed', 'failed'), '.']),
  ];
}

/** @param {Job} job */
function replyOf({ kind, result }) {
  const content = kind === 'llm.chat' && result?.output?.choices?.[0]?.message?.content;
  return typeof content === 'string' ? content : '';
}

/**
 * @param {string} text
 * @param {string} [kind]
 */
function block(text, kind) {
  return [
    h('pre', { class: kind, tabindex: 0 }, text.slice(0, mostShown)),
    text.length > mostShown && note(`The first ${count(mostShown)} of ${count(text.length)} characters. The API gives them all.`),
  ];
}

/**
 * Any result can claim to be a file, so only a link into the blob store is followed.
 * @param {Job} job
 * @param {string | undefined} firstURL
 */
function file({ result }, firstURL) {
  const { url, content_type: type, bytes: size } = result ?? {};
  if (typeof url !== 'string' || typeof type !== 'string' || !URL.canParse(url)) return undefined;
  const link = new URL(url);
  if (!fileOrigins.includes(link.origin) || !link.protocol.startsWith('http') || !link.search) return undefined;
  const shown = { class: 'preview', src: firstURL };
  return card('File',
    type.startsWith('image/') && h('img', { ...shown, alt: 'The picture that this job made' }),
    type.startsWith('video/') && h('video', { ...shown, controls: true, preload: 'metadata' }),
    type.startsWith('audio/') && h('audio', { src: firstURL, controls: true, preload: 'none' }),
    note([h('a', { href: url, target: '_blank', rel: 'noreferrer' }, 'Open'), ` · ${type}`, typeof size === 'number' && ` · ${bytes(size)}`]));
}

/** @param {Job} job */
function attempts(job) {
  const item = (/** @type {Attempt} */ { started_at: started, finished_at: finished, queue, request_id: request, error }) =>
    h('li', { class: error ? 'bad' : finished ? 'good' : 'info' },
      error ? [h('code', { class: 'bad' }, error.code), ' ', error.message] : finished ? 'Done' : 'Running',
      note([when(started), ` on ${queue}, for ${duration(secondsBetween(started, finished))}`]),
      request && note(['Worker, or Lambda request ', h('code', { class: 'request' }, request)]));
  const free = job.free_retries;
  return card('Attempts',
    job.attempts.length > 0 ? h('ol', { class: 'attempts' }, job.attempts.map(item)) : !free && !job.steps && note('None has started.'),
    free && note([`${counted(free.count, 'run')} spent no attempt. The last ended with `, h('code', {}, free.code), `: ${free.message}`]),
    job.steps && note('A run that ends at a step is not listed.'));
}

/** @param {Job} job */
function facts(job) {
  const listed = (/** @type {'queue' | 'tenant'} */ name) => h('a', { href: href('jobs', { [name]: job[name] }) }, h('bdi', {}, job[name]));
  return card('Details', details([
    ['Name', job.name],
    ['Kind', job.kind],
    ['Queue', listed('queue')],
    ['Tenant', listed('tenant')],
    ['Priority', job.priority],
    ['Created', when(job.created_at)],
    ['Not before', job.run_at && when(job.run_at)],
    ['Finished', job.finished_at && when(job.finished_at)],
    ...costFacts(job),
    ['Max attempts', job.max_attempts],
    ['Timeout', job.timeout],
    ['Deadline', job.deadline],
    ['If lost', job.if_lost],
    ['Keep', job.keep],
    ['After', job.after?.map((id) => h('div', {}, jobLink(id)))],
    ['Called by', job.parent && jobLink(job.parent)],
    ['Batch', job.batch && jobLink(job.batch)],
    ['Custom id', job.custom_id],
    ['Order key', job.order_key],
    ['Idempotency key', job.idempotency_key],
    ['Callback', job.callback_url],
  ]));
}
