// Calls Sluice with OpenAI's Node SDK. The model tiny is llama-server's, and any other a fake's.
const { OpenAI } = require("openai");

const client = new OpenAI();
const chat = client.chat.completions;
const city = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const tools = {
  tools: [{ type: "function", function: { name: "weather", parameters: city } }],
  tool_choice: "required",
  parallel_tool_calls: false,
};

const saying = (content, model = "tiny") => ({ model, messages: [{ role: "user", content }] });
const streamed = (request) => chat.stream(request).finalChatCompletion();
const calls = (reply) =>
  reply.choices[0].message.tool_calls.map(({ function: call }) => `${call.name} ${JSON.stringify(JSON.parse(call.arguments))}`).join(" | ");
const failure = (call) => call.then(() => undefined, (error) => error);

async function main() {
  console.log("chat:", (await chat.create(saying("hi"))).choices[0].message.content);
  let reply = await streamed({ ...saying("hi"), stream_options: { include_usage: true } });
  console.log("stream:", reply.choices[0].message.content, `${reply.usage.completion_tokens}`);
  reply = await chat.create({ ...saying("hi"), ...tools });
  console.log("tool:", calls(reply));
  console.log("streamed tool:", calls(await streamed({ ...saying("hi"), ...tools })));
  const asked = reply.choices[0].message;
  const messages = [...saying("hi").messages, asked, { role: "tool", tool_call_id: asked.tool_calls[0].id, content: "rain" }];
  console.log("after the tool:", (await chat.create({ model: "tiny", messages })).choices[0].message.content);
  const [one, two] = (await client.embeddings.create({ model: "tiny", input: ["lock", "수문"] })).data.map((item) => item.embedding);
  console.log(`embeddings: ${one.length} ${two.length} ${`${one}` !== `${two}` && Math.abs(Math.hypot(...one) - 1) < 0.001}`);
  console.log("model:", (await client.models.retrieve("tiny")).id);

  console.log("no index:", calls(await streamed(saying("hi", "other"))));
  console.log("floats:", ...(await client.embeddings.create({ model: "other", input: "hi" })).data[0].embedding.map((x) => x.toFixed(1)));
  let error = await failure(chat.create(saying("refuse", "other")));
  console.log(`refused: ${error.status}`, error.code, error.param, error.error.message);
  console.log("broken:", (await failure(streamed(saying("break", "other")))).code);
  error = await failure(client.moderations.create({ input: "hi" }));
  console.log(`unknown route: ${error.status}`, error.error.message.split("serves ")[1].split(",")[0]);
}

main();
