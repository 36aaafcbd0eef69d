"""Runs the programs of the docs. Each is a block that begins with its file's name."""

import re

from conftest import ROOT
from gateway import REFUSE, Gateway


def write_programs(page, folder):
    for program in re.finditer(r"(?s)```python\n(# (\w+\.py)\n.*?)```", (ROOT / "docs" / page).read_text()):
        (folder / program[2]).write_text(program[1])


def start_documented_worker(system, page):
    command = re.search(r"python -m sluice worker (\w+:app[-\w ]*)", (ROOT / "docs" / page).read_text())[1].split()
    system.worker(*command[1:], app=command[0])


def test_moving_from_celery(system):
    write_programs("guides/celery.md", system.folder)
    start_documented_worker(system, "guides/celery.md")
    calls = system.python("calls.py")
    assert calls.wait() == 0, calls.log


def test_python_page(system):
    write_programs("guides/python.md", system.folder)
    start_documented_worker(system, "guides/python.md")
    use, tests = system.python("use_shop.py"), system.python("-m", "pytest", "test_shop.py", url="http://127.0.0.1:1")
    assert use.wait() == 0 and use.log.startswith(f"Shouting…{system.url}/blobs/"), use.log
    assert tests.wait() == 0 and "2 passed" in tests.log, tests.log


ASK = """
# ask.py
from agent import research

job = research.submit("Which tea keeps best?")
for event in job.follow():
    if event.waiting and event.waiting.reason == "signal":
        job.signal("approval", {"approved": True})
        break
print(job.result())
"""

AGENT_TEST = """
# test_agent.py
import agent

from sluice.testing import LocalRun


def model(request):
    return {"output": {"choices": [{"message": {"role": "assistant", "content": "Oolong"}}]}}


def test_it_publishes_only_what_is_approved(monkeypatch):
    pages = []
    monkeypatch.setattr(agent, "publish", lambda page, text: pages.append(text))
    assert LocalRun(children={"llm.chat": model}).execute(agent.research, "Which tea?") == "unanswered"
    run = LocalRun(children={"llm.chat": model}, signals={"approval": [{"approved": True}]})
    assert run.execute(agent.research, "Which tea?") == "published"
    assert pages == ["Oolong"] and len(run.called) == 1
"""


def test_steps_page(system):
    write_programs("guides/steps.md", system.folder)
    (system.folder / "ask.py").write_text(ASK)
    (system.folder / "test_agent.py").write_text(AGENT_TEST)
    tests = system.python("-m", "pytest", "test_agent.py", url="http://127.0.0.1:1")
    assert tests.wait() == 0 and "1 passed" in tests.log, tests.log
    with Gateway(system.url) as wiki:
        wiki.before, wiki.refusal = lambda path: REFUSE, 200  # It takes any page.
        system.worker(app="agent:app", WIKI_URL=wiki.url)
        ask = system.python("ask.py")
        assert ask.wait() == 0 and ask.log == "published\n" and len(wiki.paths) == 1, ask.log
