"""The way to the API fails."""

import time

import pytest
from conftest import PATIENCE, REMOTE_LEASE, codes, eventually
from gateway import HANG_UP, REFUSE, SWALLOW

ONCE_ONLY = {"if_lost": "fail", "max_attempts": 1}


def test_a_claim_that_is_dropped_with_its_job_costs_no_attempt(system, gateway):
    system.worker(url=gateway.url)
    for route, holding in (("claim", b"lease"), ("heartbeat", b""), ("finish", b"")):
        dropped = gateway.once(HANG_UP, route, holding)
        handle = system.submit("sleep", ONCE_ONLY, seconds=0)
        assert codes(handle.wait(PATIENCE)) == ["ok"] and len(system.runs(handle)) == 1 and dropped.wait(PATIENCE)
    # It was the resend that brought the job, and not the lease's end.
    assert "reclaimed" not in system.server.log


def test_a_claim_that_is_swallowed_is_given_up_and_made_again(system, gateway):
    system.worker("--wait", "1s", url=gateway.url)
    swallowed = gateway.once(SWALLOW, "claim", b"lease")
    handle = system.submit("sleep", ONCE_ONLY, seconds=0)
    assert codes(handle.wait(PATIENCE)) == ["ok"] and len(system.runs(handle)) == 1 and swallowed.is_set()


@pytest.mark.parametrize("status", [502, 404])
def test_an_outage_within_a_lease_reruns_nothing(system, gateway, status):
    gateway.refusal = status
    worker = system.worker(url=gateway.url)
    ends_meanwhile, goes_on = system.submit("gated", ONCE_ONLY), system.submit("sleep", ONCE_ONLY, seconds=REMOTE_LEASE + 3)
    system.began(ends_meanwhile), system.began(goes_on)
    # On a busy machine, the rest of the lease is needed to get the next call through.
    over = time.monotonic() + REMOTE_LEASE * 3 / 4
    gateway.before = lambda _: REFUSE if time.monotonic() < over else None
    system.open_gate()
    assert [codes(handle.wait(PATIENCE)) for handle in (ends_meanwhile, goes_on)] == [["ok"], ["ok"]]
    assert "cannot reach Sluice" in worker.log


def test_a_task_whose_lease_has_lapsed_is_stopped(system, gateway):
    system.worker(url=gateway.url)
    handle = system.submit("gated", {"if_lost": "fail"})
    system.began(handle)
    gateway.before = lambda _: REFUSE
    assert handle.wait(PATIENCE).error.code == "outcome_unknown"
    gateway.before = lambda _: None
    eventually((system.folder / f"{handle.id}.left").exists)


def test_an_outage_that_begins_with_the_first_heartbeat_does_not_use_up_the_timeout(system, gateway):
    system.worker(url=gateway.url)
    began, over = gateway.once(HANG_UP, "heartbeat"), []

    def refuse_for_a_while(_):
        if began.is_set():
            over.append(time.monotonic() + REMOTE_LEASE / 2)
            return REFUSE if time.monotonic() < over[0] else None

    gateway.before = refuse_for_a_while
    handle = system.submit("sleep", ONCE_ONLY | {"timeout": 1}, seconds=0)
    assert codes(handle.wait(PATIENCE)) == ["ok"] and len(system.runs(handle)) == 1
