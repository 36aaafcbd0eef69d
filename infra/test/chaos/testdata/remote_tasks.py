"""The remote workers' app: a model call of its own, in the name of its worker, and an agent that makes one as a step."""

import asyncio
import contextlib
import os
from typing import Any

import httpx
import sluice
from sluice.models import seconds_in

CALL_TIMEOUT = os.environ["CALL_TIMEOUT"]
app = sluice.Sluice()
provider = httpx.AsyncClient(
    base_url=os.environ["PROVIDER_URL"], headers={"authorization": f"Bearer {os.environ['WORKER_NAME']}"}, timeout=None
)


async def ask(id: str, model: str, messages: list[dict[str, str]]) -> dict[str, object]:
    reply = await provider.post("/chat/completions", json={"model": model, "messages": messages}, headers={"idempotency-key": id})
    if reply.status_code == 429:
        raise sluice.Snooze(1)
    if reply.status_code == 400:
        raise sluice.Permanent(code="bad_request")
    if reply.is_error:
        raise sluice.Retry(code="provider_error")
    return {"output": reply.json()}


@app.task("remote.chat", timeout=CALL_TIMEOUT)
async def chat(run: sluice.Run, model: str, stream: bool, messages: list[dict[str, str]]) -> dict[str, object]:
    run.delta("asking")
    return await ask(run.id, model, messages)


@app.task("remote.agent", timeout="2m")  # Its steps must outlast the outages.
async def agent(run: sluice.Run, own: dict[str, Any], children: list[Any]) -> dict[str, object]:
    run.delta("thinking")
    await run.wait_for_async("early")
    answer = await run.step_async("own", lambda: asyncio.wait_for(ask(run.id, own["model"], own["messages"]), seconds_in(CALL_TIMEOUT)))
    ended = await run.call_many_async("children", children)
    await run.sleep_async("rest", 1)
    with contextlib.suppress(sluice.SignalTimeout):
        await run.wait_for_async("early", timeout=1)
        raise sluice.Permanent(code="signalled_twice")
    if await run.wait_for_async("seen") != [[child.id, child.state] for child in ended]:
        raise sluice.Permanent(code="other_children")
    return answer
