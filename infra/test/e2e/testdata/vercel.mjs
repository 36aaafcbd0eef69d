// Calls Sluice with the Vercel AI SDK at its defaults. The model tiny is llama-server's, and any other a fake's.
import { openai } from "@ai-sdk/openai";
import { generateText, streamText, tool } from "ai";
import { z } from "zod";

const asking = (prompt, model = "tiny") => ({ model: openai(model), prompt });
const tools = {
  tools: { weather: tool({ inputSchema: z.object({ city: z.string() }), execute: async () => "rain" }) },
  toolChoice: "required",
  providerOptions: { openai: { parallelToolCalls: false } },
};

async function streamed(request) {
  let failure;
  const reply = streamText({ ...request, onError: ({ error }) => (failure = error) });
  let text = "";
  for await (const piece of reply.textStream) text += piece;
  return { reply, text, failure };
}

const whole = await generateText(asking("hi"));
console.log("plain:", whole.text, `${whole.usage.outputTokens}`);
const { reply, text, failure } = await streamed(asking("hi"));
if (failure) throw failure;
console.log("stream:", text, `${(await reply.usage).outputTokens}`);
const results = (found) => found.map((result) => `${result.toolName} ${result.output}`).join();
console.log("tool:", results((await generateText({ ...asking("hi"), ...tools })).toolResults));
console.log("streamed tool:", results(await (await streamed({ ...asking("hi"), ...tools })).reply.toolResults));
const next = [{ role: "user", content: "hi" }, ...whole.response.messages, { role: "user", content: "again" }];
// By default it only names the earlier answer, which llama-server has not kept.
console.log("next turn:", (await generateText({ model: openai("tiny"), messages: next, providerOptions: { openai: { store: false } } })).text);
const broken = (await streamed(asking("hi", "cut"))).failure;
console.log("broken:", broken.code ?? broken.error?.code);
