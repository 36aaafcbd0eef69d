// A backend that knows Sluice only by the types that are generated from /openapi.json.
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import type { components, webhooks } from './sluice.js';

type Schemas = components['schemas'];
type Callback = webhooks['callback']['post']['requestBody']['content']['application/json'];

const [api, photo] = process.argv.slice(2);

async function post<Reply>(path: string, body: object): Promise<Reply> {
  const reply = await fetch(api + path, { method: 'POST', body: JSON.stringify(body) });
  if (!reply.ok) throw new Error(await reply.text());
  return (await reply.json()) as Reply;
}

async function run(request: Schemas['BuiltInRequest']): Promise<Schemas['BuiltInJob']> {
  let job = await post<Schemas['BuiltInJob']>('/v1/jobs', request);
  while (!job.finished_at) job = (await (await fetch(`${api}/v1/jobs/${job.id}?wait=20s`)).json()) as Schemas['BuiltInJob'];
  return job;
}

function describe(job: Schemas['BuiltInJob']): string {
  switch (job.kind) {
    case 'image.thumbnail':
    case 'image.compose':
      return `${job.result?.content_type.toUpperCase()} ${job.result?.width.toFixed()}x${job.result?.height.toFixed()}`;
    case 'llm.chat': {
      const content = job.result?.output.choices[0].message?.content;
      return typeof content === 'string' ? content.slice(-5).toUpperCase() : 'no text';
    }
    case 'llm.embed':
      return `${job.result?.output.data[0].embedding.length}`;
    case 'llm.respond':
      return `${job.result?.output.output[0].content?.[0].text?.trim()}`;
    case 'llm.rerank':
      return `${job.result?.output.results[0].relevance_score.toFixed(2)}`;
    case 'http.request':
      return `${job.result?.status.toFixed()}`;
    case 'email.send':
      // @ts-expect-error A mail has no file.
      return job.result?.url ?? job.result?.message_id.trim();
    case 'video.transcode':
      return `${job.result?.duration?.trim()}`;
    case 'lambda.invoke':
      return `${job.result?.bytes?.toFixed()}`;
    case 'echo':
      return JSON.stringify(job.result);
  }
}

function summarise(callback: Callback): string {
  switch (callback.type) {
    case 'graph.done':
      return Object.entries(callback.data.jobs).map(([name, job]) => `${name}=${job.state}`).join();
    case 'batch.done':
      return `${callback.data.counts?.done.toFixed()}`;
    case 'job.done': {
      const { data } = callback as Schemas['BuiltInJobCallback'];
      return data.kind === 'image.compose' ? `${data.result?.width.toFixed()}` : data.kind;
    }
    default:
      return `${callback.data.error?.code}`;
  }
}

export const valid: Schemas['BuiltInRequest'][] = [
  { kind: 'email.send', input: { to: 'a@example.org', cc: ['b@example.org'], subject: 'Hi', text: 'Hi' } },
  { kind: 'video.transcode', input: { video: photo, preset: 'mp4-720p' }, save_to: { store: 'cdn', key: 'a.mp4' } },
  { kind: 'lambda.invoke', input: { function: 'summarise' } },
  { kind: 'llm.embed', input: { model: 'm', input: ['a', 'b'] } },
];

export const invalid: Schemas['BuiltInRequest'][] = [
  // @ts-expect-error The width is required.
  { kind: 'image.thumbnail', input: { image: photo } },
  // @ts-expect-error There is no such format.
  { kind: 'image.thumbnail', input: { image: photo, width: 1, format: 'avif' } },
  // @ts-expect-error The field is misspelt.
  { kind: 'image.compose', input: { width: 1, height: 1, layers: [{ text: 'a', max_line: 1 }] } },
  // @ts-expect-error There is no such preset.
  { kind: 'video.transcode', input: { video: photo, preset: '4k' } },
  // @ts-expect-error An address is text.
  { kind: 'email.send', input: { to: 7, subject: 'Hi' } },
  // @ts-expect-error That is another kind's input.
  { kind: 'llm.chat', input: { image: photo, width: 1 } },
];

let heard: (callback: Callback) => void;
const receiver = createServer(async (request, reply) => {
  const callback = (await json(request)) as Callback;
  reply.setHeader('Connection', 'close').end(() => heard(callback));
});
await new Promise<void>((listening) => receiver.listen(0, '127.0.0.1', listening));
const callback_url = `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`;

async function printCallback(path: string, body: object): Promise<void> {
  const [callback] = await Promise.all([new Promise<Callback>((resolve) => (heard = resolve)), post(path, body)]);
  console.log(callback.type, summarise(callback));
}

console.log(describe(await run({ kind: 'image.thumbnail', input: { image: photo, width: 40, format: 'webp', quality: 70 } })));
console.log(describe(await run({ kind: 'llm.chat', input: { model: 'm', temperature: 0, messages: [{ role: 'user', content: 'hello' }] } })));
console.log(describe(await run({ kind: 'http.request', input: { url: `${api}/openapi.json`, method: 'GET' } })));

const poster: Schemas['ImageComposeRequest'] = { kind: 'image.compose', input: { width: 20, height: 20, layers: [{ rectangle: 'red', width: 9, height: 9 }] } };
await printCallback('/v1/jobs', { ...poster, callback_url });
await printCallback('/v1/graphs', { jobs: [{ name: 'poster', ...poster }], callback_url } satisfies Schemas['JobsGraph']);
await printCallback(`/v1/batches?callback_url=${callback_url}`, poster);
receiver.close();
