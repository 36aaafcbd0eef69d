"""Tasks that must stop, and processes that end."""

import os
import signal
from pathlib import Path

import pytest
from conftest import PATIENCE, codes, eventually


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("task", ["gated", "gated_async"])
def test_cancel_and_timeout_stop_a_task_and_spare_its_process(system, task):
    system.worker("--concurrency", "1")
    cancelled = system.submit(task)
    process = system.began(cancelled)
    cancelled.cancel()
    timed = system.submit(task, {"timeout": 0.5, "max_attempts": 1})
    assert codes(timed.wait(PATIENCE)) == ["timeout"] and system.runs(timed) == [process]
    assert all((system.folder / f"{handle.id}.left").exists() for handle in (cancelled, timed))


def test_a_task_that_will_not_stop_is_killed_once_its_neighbour_is_done(system):
    system.worker("--concurrency", "2")
    neighbour = system.submit("gated")
    process = system.began(neighbour)
    stuck = system.submit("shell", {"timeout": 0.5, "max_attempts": 1})
    child = system.began(stuck)
    assert codes(stuck.wait(PATIENCE)) == ["timeout"]
    assert system.began(system.submit("sleep", seconds=0)) != process and not is_gone(process)
    system.open_gate()
    assert codes(neighbour.wait(PATIENCE)) == ["ok"]
    eventually(lambda: is_gone(process) and is_gone(child))


def test_sigterm_lets_a_short_task_end_and_hands_a_long_one_back(system, gateway):
    worker = system.worker("--drain", "3s", url=gateway.url)
    short, long = system.submit("gated"), system.submit("sleep", {"max_attempts": 1}, seconds=600)
    process = system.began(short)
    system.began(long)
    worker.signal(signal.SIGTERM)
    worker.said("stopping")
    late = system.submit("sleep", {"if_lost": "fail"}, seconds=0)
    system.open_gate()
    assert worker.wait() == 0 and is_gone(process)
    assert codes(short.read()) == ["ok"]
    assert (codes(long.read()), long.read().state) == (["interrupted"], "queued")
    assert (system.runs(late), late.read().state) == ([], "queued")
    system.worker()
    assert codes(late.wait(PATIENCE)) == ["ok"] and eventually(lambda: len(system.runs(long)) == 2)


def test_a_killed_worker_takes_its_tasks_with_it_and_another_runs_them(system):
    worker = system.worker()
    handle = system.submit("hold_gil", {"max_attempts": 1}, seconds=600)
    process = system.began(handle)
    worker.signal(signal.SIGKILL)
    eventually(lambda: is_gone(process))
    system.worker()
    eventually(lambda: len(system.runs(handle)) == 2)
    assert codes(handle.read()) == ["worker_lost", "ok"]


def test_a_task_that_kills_its_process_fails_alone(system):
    system.worker("--concurrency", "6")
    system.admin.patch("/v1/queues/test", json={"paused": True})
    once = {"max_attempts": 1}
    bystanders, guilty = [system.submit("sleep", once, seconds=0.8) for _ in range(4)], system.submit("poison", once)
    system.admin.patch("/v1/queues/test", json={"paused": False})
    assert [handle.wait(PATIENCE).state for handle in bystanders] == ["done"] * 4
    assert "worker_lost" in codes(bystanders[0].read())
    assert guilty.wait(PATIENCE).error.message == f"the process that ran the task was ended by signal {signal.SIGSEGV:d}"


def test_a_worker_that_cannot_work_says_why_and_ends(system):
    (system.folder / "broken.py").write_text("import no_such_module")
    (system.folder / "idle.py").write_text("import sluice\napp = sluice.Sluice()")
    narrow = system.key(role="worker", kinds=["test.echo"])
    for cause, worker in {
        "No module named 'no_such_module'": system.python("-m", "sluice", "worker", "broken"),
        "has no Sluice named nope": system.python("-m", "sluice", "worker", "tasks:nope"),
        "has no task at all": system.python("-m", "sluice", "worker", "idle"),
        "has no task test.typo": system.python("-m", "sluice", "worker", "tasks", "--kinds", "test.typo"),
        "the key is wrong": system.python("-m", "sluice", "worker", "tasks", key="wrong"),
        "test.bill: name: this key may work only on test.echo": system.python("-m", "sluice", "worker", "tasks", key=narrow),
    }.items():
        assert worker.wait() == 1 and cause in worker.log

    worker = system.worker("--kinds", "test.echo", "--wait", "1s", key=narrow)
    assert system.submit("echo", value=1).result(PATIENCE) == 1
    system.admin.delete(f"/v1/keys/{narrow.split('_')[1]}").raise_for_status()
    assert worker.wait() == 1 and "revoked" in worker.log


def test_a_job_that_comes_while_the_app_cannot_load_goes_to_another_worker(system):
    (app := system.folder / "changing.py").write_text("from tasks import app")
    broken = system.worker(app="changing")
    process = system.began(system.submit("sleep", seconds=0))
    eventually(lambda: system.admin.get("/v1/queues/test").json()["counts"]["done"])
    app.write_text("raise ImportError('half deployed')")
    os.kill(process, signal.SIGKILL)
    broken.said("half deployed")
    handle = system.submit("sleep", {"if_lost": "fail", "max_attempts": 1}, seconds=0)
    system.worker()
    assert codes(handle.wait(PATIENCE)) == ["ok"]
