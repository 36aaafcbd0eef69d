"""Durable steps, on a worker and in a LocalRun."""

import asyncio
import signal

import httpx
import pytest
import sluice
import step_tasks
from conftest import codes, eventually
from gateway import HANG_UP
from sluice.testing import LocalRun

MISUSES = {"huge": "steps_too_large", "late": "signal_timeout"} | dict.fromkeys(
    ["nested", "object", "nan", "async", "nameless", "long", "type", "kind"], "invalid_step"
)


@pytest.fixture
def worker(system):
    return system.worker(app="step_tasks:app")


def steps_run(system, job):
    path = system.folder / f"{job.id}.steps"
    return path.stat().st_size if path.exists() else 0


def waits_for(job, reason):
    return eventually(lambda: (read := job.read()).waiting and read.waiting.reason == reason and read)


def test_repeated_name_meets_no_other_through_a_crash(system, worker):
    job = system.submit("names")
    assert job.result() == [1, 2, 3, 4, 5, 6, 7, 8] and codes(job.read()) == ["worker_lost", "ok"]


def test_waits_stay_timed_out_through_a_crash(system, worker):
    job = system.submit("timeouts")
    assert job.result() == ["late", "late"]
    done = job.read()
    assert codes(done) == ["worker_lost", "ok"] and [step.finished_at < done.attempts[0].finished_at for step in done.steps] == [True, True]


def test_five_steps_each_fail_twice_with_three_attempts(system, worker):
    assert system.submit("flaky").result() == [3] * 5


def test_code_changes_during_a_sleep(system, worker):
    assert system.submit("changing").result() == {"inserted": 3, "kept": 1, "renamed": 4}


@pytest.mark.parametrize("bare", [False, True])
def test_job_suspends_inside_except_with_its_text_and_progress_sent(system, worker, bare):
    job = system.submit("careless", bare=bare)
    assert waits_for(job, "signal").progress == 0.5 and steps_run(system, job) == 0
    assert next(event.text for event in job.follow() if event.text) == "May I?"
    asyncio.run(job.signal_async("go"))
    assert job.result() == 1 and codes(job.read()) == ["ok"]
    with pytest.raises(sluice.Conflict):
        job.signal("go")


def test_waits_let_the_steps_beside_them_be_stored(system, worker):
    job = system.submit("together")
    rested, *values, echoed = job.result()
    assert (rested, sorted(values), echoed, steps_run(system, job)) == (None, [1, 2], "hi", 2)


def test_retry_pays_only_for_the_child_that_failed_and_files_outlast_waits(system, worker):
    job = system.submit("boss")
    with pytest.raises(sluice.JobFailed, match="is failed with bad_word: no b") as failure:
        job.result()
    assert failure.value.code == "child_failed"
    (system.folder / "mended").touch()
    system.admin.post(f"/v1/jobs/{job.id}/retry").raise_for_status()
    assert httpx.get(job.result()["url"], trust_env=False).text == "2030 A1 B1"


def test_values_past_a_reply_resume_and_past_the_limit_fail_once(system, worker):
    fits, too_large = system.submit("grow", steps=3), system.submit("grow", steps=20)
    assert fits.result() == 9 and steps_run(system, fits) == 3
    assert codes(too_large.wait()) == ["steps_too_large"] and steps_run(system, too_large) == 11


def test_run_that_is_short_of_time_or_draining_ends_between_steps(system, worker):
    assert system.submit("slow_steps", {"timeout": 3}, steps=5).result() == 5
    job = system.submit("slow_steps", steps=6)
    eventually(lambda: steps_run(system, job))
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0 and job.read().state == "queued"
    system.worker(app="step_tasks:app")
    assert job.result() == 6 and codes(job.read()) == ["ok"]


def test_lost_replies_double_no_child_and_no_signal(system, gateway):
    system.worker(app="step_tasks:app", url=gateway.url)
    lost = gateway.once(HANG_UP, "/step", b"false")
    (system.folder / "mended").touch()
    assert codes(system.submit("boss").wait()) == ["ok"] and lost.is_set()
    assert len(system.admin.get("/v1/jobs?kind=test.shout").json()["jobs"]) == 2

    job = system.submit("timeouts", {"delay": 2})
    lost = gateway.once(HANG_UP, "/signals/")
    sluice.Sluice(gateway.url, system.client.api.key).job(job.id).signal("go", 7)
    assert job.result() == [7, "late"] and lost.is_set()


def test_misuse_fails_the_job_once(system, worker):
    jobs = {how: system.submit("misuse", how=how) for how in MISUSES}
    assert {how: codes(job.wait()) for how, job in jobs.items()} == {how: [code] for how, code in MISUSES.items()}
    assert steps_run(system, jobs["long"]) == 0


@pytest.mark.parametrize("how", MISUSES)
def test_misuse_fails_a_local_run_alike(how):
    with pytest.raises(sluice.Permanent) as failure:
        LocalRun().execute(step_tasks.misuse, how)
    assert failure.value.code == MISUSES[how]


def test_local_run_answers_steps_and_keeps_them_for_the_next_attempt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = LocalRun(signals={"go": [None]}, id="careless")
    assert run.execute(step_tasks.careless, bare=True) == run.execute(step_tasks.careless, bare=True) == 1 and run.slept == [0.001]
    assert run.execute(step_tasks.careless) == 2
    with pytest.raises(sluice.Permanent, match="has no timeout"):
        run.wait_for("nothing")

    rested, *values, echoed = LocalRun(children={"echo": str.upper}).execute(step_tasks.together)
    assert (rested, sorted(values), echoed) == (None, [1, 2], "HI")
    run = LocalRun(children={"test.shout": step_tasks.shout})
    with pytest.raises(sluice.ChildFailed, match="bad_word"):
        run.execute(step_tasks.boss)
    assert [request["input"] for request in run.called] == [{"word": "a"}, {"word": "b"}] and run.steps["plan"]["day"] == "2030-01-31"
