"""Calls Sluice with OpenAI's Python SDK. The model tiny is llama-server's, and any other a fake's."""

import json

import openai

client = openai.OpenAI()
chat = client.chat.completions
city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
tools = {
    "tools": [{"type": "function", "function": {"name": "weather", "parameters": city}}],
    "tool_choice": "required",
    "parallel_tool_calls": False,
}


def saying(text, model="tiny"):
    return {"model": model, "messages": [{"role": "user", "content": text}]}


def streamed(**request):
    with chat.stream(**request) as stream:
        return stream.get_final_completion()


def calls(reply):
    made = [call.function for call in reply.choices[0].message.tool_calls if call.id]
    return " | ".join(f"{call.name} {json.dumps(json.loads(call.arguments), separators=(',', ':'))}" for call in made)


def failure(call):
    try:
        call()
    except openai.APIError as error:
        return error


print("chat:", chat.create(**saying("hi")).choices[0].message.content)
reply = streamed(**saying("hi"), stream_options={"include_usage": True})
print("stream:", reply.choices[0].message.content, reply.usage.completion_tokens)
reply = chat.create(**saying("hi"), **tools)
print("tool:", calls(reply))
print("streamed tool:", calls(streamed(**saying("hi"), **tools)))
asked = reply.choices[0].message
history = [*saying("hi")["messages"], asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "rain"}]
print("after the tool:", chat.create(model="tiny", messages=history).choices[0].message.content)
one, two = (item.embedding for item in client.embeddings.create(model="tiny", input=["lock", "수문"]).data)
print("embeddings:", len(one), len(two), json.dumps(one != two and abs(sum(x * x for x in one) - 1) < 0.001))
print("model:", client.models.retrieve("tiny").id)

print("no index:", calls(streamed(**saying("hi", "other"))))
print("floats:", *client.embeddings.create(model="other", input="hi").data[0].embedding)
error = failure(lambda: chat.create(**saying("refuse", "other")))
print("refused:", error.status_code, error.code, error.param, error.body["message"])
print("broken:", failure(lambda: streamed(**saying("break", "other"))).code)
error = failure(lambda: client.moderations.create(input="hi"))
print("unknown route:", error.status_code, error.body["message"].split("serves ")[1].split(",")[0])
