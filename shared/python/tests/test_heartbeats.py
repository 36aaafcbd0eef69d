"""Nothing that a task does costs a lease."""

import pytest
from conftest import PATIENCE, REMOTE_LEASE, codes, eventually


def test_a_blocked_loop_and_a_held_gil_outlast_three_leases(system):
    system.worker("--processes", "2", "--concurrency", "1")
    blocked, held = (system.submit(task, seconds=3 * REMOTE_LEASE + 2) for task in ("block_loop", "hold_gil"))
    assert [codes(handle.wait(PATIENCE)) for handle in (blocked, held)] == [["ok"], ["ok"]]
    assert held.result() < 5, "the task did not hold the GIL"
    assert len(set(system.runs(blocked) + system.runs(held))) == len(system.runs(blocked) + system.runs(held)) == 2


def test_a_full_default_pool_stops_no_heartbeat_cancel_file_or_result(system):
    system.worker()
    system.submit("fill_pool").result(PATIENCE)
    cancelled, kept = system.submit("gated_async"), system.submit("gated_async")
    system.began(cancelled)
    cancelled.cancel()
    eventually((system.folder / f"{cancelled.id}.left").exists)
    assert system.submit("copy", source=system.client.upload(b"tea")).result(PATIENCE)["bytes"] == 3
    with pytest.raises(TimeoutError):
        kept.wait(REMOTE_LEASE + 2)
    system.open_gate()
    assert codes(kept.wait(PATIENCE)) == ["ok"]
