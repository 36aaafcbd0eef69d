"""What a task gets, and what becomes of what it returns or raises."""

import asyncio
from datetime import date, timedelta

import httpx
import pytest
import sluice
import tasks
from conftest import ADMIN_KEY, PATIENCE, codes, eventually
from gateway import HANG_UP


def bound(task, url, key=ADMIN_KEY):
    """Gives a task of the workers' app on a client of the test's own."""
    return sluice.Sluice(url, key).task(task.name)(task.function)


def test_hints_are_the_schema_and_convert_input_and_result(system):
    system.worker(key=system.key(role="worker", kinds=list(tasks.app.tasks)))
    bill = bound(tasks.bill, system.url)
    handle = bill.options(tenant="acme", keep=timedelta(hours=1)).submit(date(2027, 1, 5), [tasks.Line(sku="차", count=2)], schema="x")
    assert handle.result(PATIENCE) == tasks.Invoice(due=date(2027, 1, 28), items=2)
    job = handle.read()
    assert (job.tenant, job.keep, job.timeout, job.max_attempts, job.deadline) == ("acme", "1h", "2h", 5, "72h")

    good = {"day": "2027-01-05", "lines": []}
    for field, input in {"day": {"lines": []}, "lines": good | {"lines": 3}, "to": good | {"to": {}}, "dya": good | {"dya": 1}}.items():
        with pytest.raises(sluice.Invalid) as refusal:
            system.submit("bill", **input)
        assert (refusal.value.status, refusal.value.field) == (422, f"input.{field}")
    with pytest.raises(TypeError, match="lines"):
        bill.submit(date.min)
    # What the schema cannot say, the worker checks.
    job = system.submit("bill", day="2027-01-05", lines=[{"sku": "a", "parts": [{"sku": "a b"}]}]).wait(PATIENCE)
    assert codes(job) == ["invalid_input"] and job.error.message.startswith("input.lines.0.parts.0.sku: ")


def test_submit_before_any_worker_declares_the_task_if_the_key_may(system):
    with pytest.raises(sluice.Invalid, match="no worker has declared it"):
        bound(tasks.echo, system.url, system.key(role="service")).submit(1)
    handle = bound(tasks.echo, system.url).submit([10**30, 0.1, None, "\u2028"])
    with pytest.raises(TimeoutError, match="queued: no_worker"):
        handle.result(0.1)
    system.worker()
    assert handle.result(PATIENCE) == [10**30, 0.1, None, "\u2028"]


def test_what_a_task_raises_or_returns_steers_its_job(system):
    worker = system.worker("--concurrency", "20")
    once, unless_lost = {"max_attempts": 1}, {"if_lost": "fail"}
    cases = [
        ("plain", unless_lost, ["key_error", "ok"], 2),
        ("plain", once, ["key_error"], "key_error"),
        ("exit", once, ["system_exit"], "system_exit"),
        ("named", once, ["error"], "error"),
        ("permanent", {}, ["no_user"], "no_user"),
        ("retry", {}, ["busy", "ok"], 2),
        ("snooze", once, ["ok"], 1),
        ("unknown", {}, ["outcome_unknown", "ok"], 2),
        ("unknown", unless_lost, ["outcome_unknown"], "outcome_unknown"),
        ("nan", {}, ["invalid_result"], "invalid_result"),
        ("object", {}, ["invalid_result"], "invalid_result"),
        ("deep", {}, ["invalid_result"], "invalid_result"),
        ("huge", {}, ["result_too_large"], "result_too_large"),
    ]
    handles = [system.submit("fail", options, how=how) for how, options, *_ in cases]
    for (how, _, attempts, end), handle in zip(cases, handles):
        job = handle.wait(PATIENCE)
        assert (how, codes(job), job.error.code if job.error else job.result) == (how, attempts, end)
    with pytest.raises(sluice.JobFailed, match="KeyError: 'a secret prompt'") as failed:
        handles[1].result()
    assert failed.value.code == "key_error"
    assert "raised KeyError" in worker.log and "tasks.py" in worker.log and "secret" not in worker.log + system.server.log


def test_files_go_in_and_out_and_on_to_a_child(system, tmp_path):
    worker = system.worker()
    (path := tmp_path / "in.txt").write_bytes(b"tea\n" * 2_000_000)
    first = system.submit("upper", source=system.client.upload(path))
    by_reference = system.submit("copy", {"after": [first.id]}, source={"$result": first.id, "path": "/url"})
    by_name = system.submit("copy", {"after": [first.id]}, source=f"sluice://jobs/{first.id}")
    for handle in (first, by_reference, by_name):
        assert httpx.get(handle.result(PATIENCE)["url"], trust_env=False).content == b"TEA\n" * 2_000_000
    assert (
        first.result()["lines"] == 2_000_000 and httpx.get(first.result()["url"], trust_env=False).headers["content-type"] == "text/plain"
    )

    empty = system.submit("upper", source=system.client.upload(b"-")).result(PATIENCE)
    assert (empty["bytes"], httpx.get(empty["url"], trust_env=False).status_code) == (0, 200)
    assert codes(system.submit("upper", source=system.client.upload(b"12"), max_bytes=1).wait(PATIENCE)) == ["source_too_large"]
    assert codes(system.submit("upper", source=system.url + "/healthz").wait(PATIENCE)) == ["invalid_input"]
    assert "signature" not in worker.log


def test_an_input_too_large_for_a_reply_arrives_whole(system):
    system.worker()
    parents = [system.submit("echo", value=letter * 3_000_000).id for letter in "ab"]
    parts = [{"$result": parent} for parent in parents]
    assert system.submit("size", {"after": parents}, parts=parts).result(PATIENCE) == 6_000_000


def test_text_and_progress_stream_once_through_lost_replies_and_cut_connections(system, gateway):
    system.worker(url=gateway.url)
    words = ["한\u2028", "x" * 600_000, "\n\n"]
    handle, beats = system.submit("talk", {"delay": 0.2}, words=words, gated=True), []

    def lose_every_other_beat(path, _):
        if "heartbeat" in path:
            beats.append(path)
            return HANG_UP if len(beats) % 2 == 0 else None

    gateway.after, gateway.events_in_a_connection = lose_every_other_beat, 3
    eventually(lambda: handle.read().progress == 0.5)
    system.open_gate()
    assert codes(handle.wait(PATIENCE)) == ["ok"]
    events = list(sluice.Sluice(gateway.url, ADMIN_KEY).job(handle.id).follow())
    assert "".join(event.text for event in events) == "".join(words) + "?."
    assert (events[-1].state, events[-1].result) == ("done", "said")
    assert sum(path.endswith("/events") for path in gateway.paths) > 1


def test_async_client_does_it_all_with_the_default_pool_shut(system):
    system.worker()

    async def use():
        await asyncio.get_running_loop().shutdown_default_executor()
        source = await system.client.upload_async(b"tea")
        handle = await bound(tasks.upper, system.url).submit_async(source)
        assert (await handle.result_async(PATIENCE)).bytes == 3
        talk = await bound(tasks.talk, system.url).submit_async(["a", "b"])
        assert "".join([event.text async for event in talk.follow_async()]) == "ab?."
        later = await system.client.submit_async("echo", 1, delay="1h")
        assert (await later.read_async()).waiting.reason == "scheduled"
        assert (await later.cancel_async()).state == "cancelled"
        with pytest.raises(sluice.JobFailed, match="cancelled"):
            await later.result_async()

    asyncio.run(use())
