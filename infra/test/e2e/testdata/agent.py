"""Calls Sluice with OpenAI's Agents SDK at its defaults. The model tiny is llama-server's, and any other a fake's."""

import asyncio

import openai
from agents import Agent, ModelSettings, Runner, function_tool


@function_tool
def weather(city: str) -> str:
    return "rain"


async def streamed(agent):
    run = Runner.run_streamed(agent, "hi")
    events = [event.data async for event in run.stream_events() if event.type == "raw_response_event"]
    return run, "".join(event.delta for event in events if event.type == "response.output_text.delta")


def results(run):
    return ",".join(f"weather {item.output}" for item in run.new_items if item.type == "tool_call_output_item")


async def main():
    plain = Agent(name="plain", model="tiny")
    whole = await Runner.run(plain, "hi")
    print("plain:", whole.final_output, whole.context_wrapper.usage.output_tokens)
    run, text = await streamed(plain)
    print("stream:", text, run.context_wrapper.usage.output_tokens)
    # This model calls a tool only if it must.
    calling = plain.clone(tools=[weather], model_settings=ModelSettings(tool_choice="required", parallel_tool_calls=False))
    print("tool:", results(await Runner.run(calling, "hi")))
    print("streamed tool:", results((await streamed(calling))[0]))
    print("next turn:", (await Runner.run(plain, [*whole.to_input_list(), {"role": "user", "content": "again"}])).final_output)
    try:
        await streamed(plain.clone(model="cut"))
    except openai.APIError as error:
        print("broken:", error.code)
    # The plain SDK's helper builds the response up from the events' places.
    with openai.OpenAI().responses.stream(model="tiny", input="hi") as stream:
        assert [event.snapshot for event in stream if event.type == "response.output_text.delta"][-1] == whole.final_output


asyncio.run(main())
