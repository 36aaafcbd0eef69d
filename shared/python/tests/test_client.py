import json

import pytest
import sluice
from conftest import ADMIN_KEY, PATIENCE
from gateway import HANG_UP, REFUSE


def test_each_refusal_has_its_own_exception(system, gateway):
    done = system.client.submit("echo", 1)
    assert done.result(PATIENCE) == 1
    gateway.before = lambda _: REFUSE
    for error, call in {
        sluice.Unauthorized: sluice.Sluice(system.url, "wrong").job(done.id).read,
        sluice.Forbidden: sluice.Sluice(system.url, system.key(role="worker", kinds=["test.echo"])).job(done.id).read,
        sluice.NotFound: system.client.job("../queues").read,
        sluice.Conflict: done.cancel,
        sluice.Invalid: lambda: system.client.submit("echo", float("nan")),
        sluice.Unavailable: sluice.Sluice(gateway.url, patience=0.3).job(done.id).read,
        ValueError: lambda: sluice.Sluice("localhost:8000"),
        TypeError: lambda: system.client.upload("photo.jpg"),
    }.items():
        with pytest.raises(error):
            call()


def test_a_submit_whose_reply_is_lost_makes_one_job(system, gateway):
    lost = gateway.once(HANG_UP, "/v1/jobs")
    handle = sluice.Sluice(gateway.url, ADMIN_KEY).submit("echo", "once")
    assert lost.is_set() and [job["id"] for job in system.admin.get("/v1/jobs").json()["jobs"]] == [handle.id]


FORKS = """
import json, os, sluice
app = sluice.Sluice()
app.submit("echo", "before")
child = os.fork()
name = "parent" if child else "child"
assert [app.submit("echo", [name, i]).result(60) for i in range(20)] == [[name, i] for i in range(20)]
if not child:
    os._exit(0)
print(json.dumps(os.waitpid(child, 0)[1]))
"""


def test_a_forked_process_has_connections_of_its_own(system, gateway):
    forking = system.python("-c", FORKS, url=gateway.url)
    assert forking.wait() == 0 and json.loads(forking.log) == 0
    assert sorted(gateway.ports.count(port) for port in set(gateway.ports)) == [40, 41]


def test_metadata_and_a_cap_go_with_a_job(system):
    done = system.client.submit("echo", 1, metadata={"order": "007"}, max_cost_usd=0.5).wait(PATIENCE)
    assert (done.metadata, done.max_cost_usd, done.cost_usd) == ({"order": "007"}, 0.5, None)


@pytest.mark.parametrize(("childs", "callers"), [("over_budget", "over_budget"), ("no_price", "child_failed")])
def test_a_caller_fails_as_over_budget_with_its_child(childs, callers):
    child = sluice.Child(id="a", state="failed", error={"code": childs, "message": ""})
    assert sluice.ChildFailed(child).code == callers
