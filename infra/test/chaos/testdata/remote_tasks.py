"""The remote workers' app: a model call of its own, in the name of its worker."""

import os

import httpx
import sluice

app = sluice.Sluice()
provider = httpx.AsyncClient(
    base_url=os.environ["PROVIDER_URL"], headers={"authorization": f"Bearer {os.environ['WORKER_NAME']}"}, timeout=None
)


@app.task("remote.chat", timeout=os.environ["CALL_TIMEOUT"])
async def chat(run: sluice.Run, model: str, stream: bool, messages: list[dict[str, str]]) -> dict[str, object]:
    run.delta("asking")
    reply = await provider.post("/chat/completions", json={"model": model, "messages": messages}, headers={"idempotency-key": run.id})
    if reply.status_code == 429:
        raise sluice.Snooze(1)
    if reply.status_code == 400:
        raise sluice.Permanent(code="bad_request")
    if reply.is_error:
        raise sluice.Retry(code="provider_error")
    return {"output": reply.json()}
