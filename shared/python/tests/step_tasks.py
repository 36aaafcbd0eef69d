"""Tasks with steps. Each function that a step calls notes that in a file named after its job."""

import asyncio
import contextlib
import os
import signal
import time
from datetime import date
from pathlib import Path
from typing import Any

import sluice
from pydantic import BaseModel
from sluice import Run

app = sluice.Sluice()


def count(run, what="steps"):
    """Gives how often it has been called for the job."""
    with open(f"{run.id}.{what}", "a") as file:
        file.write("x")
        return file.tell()


def crash_once(run):
    if count(run, "runs") == 1:
        os.kill(os.getpid(), signal.SIGKILL)


@app.task("test.names")
def names(run: Run) -> list[int]:
    values = [run.step(name, count, run) for name in ["a", "a:1", "a#2", "a", "a#", "a#", "a##2", "a"]]
    crash_once(run)
    return values


@app.task("test.timeouts")
def timeouts(run: Run) -> list[Any]:
    outcomes = []
    for _ in range(2):
        try:
            outcomes.append(run.wait_for("go", timeout=0.2))
        except TimeoutError:
            outcomes.append("late")
    crash_once(run)
    return outcomes


@app.task("test.flaky", max_attempts=3)
def flaky(run: Run) -> list[int]:
    def third_time():
        if count(run) % 3:
            raise sluice.Retry(after=0.01)
        return run.attempt

    return [run.step("flaky", third_time) for _ in range(5)]


@app.task("test.careless")
def careless(run: Run, bare: bool = False) -> int:
    run.progress(0.5)
    run.delta("May I?")
    with contextlib.suppress(BaseException if bare else Exception):
        run.sleep("rest", "1ms")
    with contextlib.suppress(BaseException if bare else Exception):
        run.wait_for("go")
    return run.step("after", count, run)


@app.task("test.together")
async def together(run: Run) -> list[Any]:
    async def slow():
        await asyncio.sleep(0.2)
        return count(run)

    return await asyncio.gather(
        run.sleep_async("rest", 0.01),
        run.step_async("slow", slow),
        run.step_async("plain", lambda: time.sleep(0.4) or count(run)),
        run.call_async("echo", "echo", "hi"),
        return_exceptions=True,
    )


class Plan(BaseModel):
    day: date
    words: tuple[str, ...]


def plan() -> Plan:
    return Plan(day=date(2030, 1, 31), words=("a", "b"))


@app.task("test.shout")
def shout(run: Run, word: str) -> sluice.File:
    if word == "b" and not Path("mended").exists():
        raise sluice.Permanent("no b", code="bad_word")
    return run.save(f"{word.upper()}{count(run)}".encode())


@app.task("test.boss")
def boss(run: Run) -> sluice.File:
    made = run.step("plan", plan)
    draft = run.step("draft", lambda: run.save(str(made.day.year).encode()))
    children = run.call_many("shout", [{"kind": "test.shout", "input": {"word": word}, "delay": 0.01} for word in made.words])
    if failed := [child for child in children if child.state != "done"]:
        raise sluice.ChildFailed(failed[0])
    parts = []
    for source in [draft["url"], *(child.result["url"] for child in children)]:
        with run.open(source) as file:
            parts.append(file.read())
    saved = run.step("save", run.save, b" ".join(parts))
    run.sleep("rest", 0.01)
    return saved


@app.task("test.grow")
def grow(run: Run, steps: int) -> int:
    total = 0
    for _ in range(steps):
        total += len(run.step("large", lambda: str(count(run) % 10) * (3 << 20)))
        run.sleep("rest", "1ms")
    return total >> 20


@app.task("test.slow_steps", max_attempts=1)
def slow_steps(run: Run, steps: int) -> int:
    for _ in range(steps):
        begun = run.step("slow", lambda: (count(run), time.sleep(0.8))[0])
    return begun


@app.task("test.changing")
def changing(run: Run) -> dict[str, int]:
    values = {
        name: run.step(name, count, run) for name in (["kept", "old"] if count(run, "runs") == 1 else ["inserted", "kept", "renamed"])
    }
    run.sleep("rest", 0.3)
    return values


@app.task("test.misuse")
def misuse(run: Run, how: str) -> Any:
    def wrongly_declared() -> int:
        return "text"

    return {
        "nested": lambda: run.step("outer", run.sleep, "inner", 1),
        "object": lambda: run.step("a", object),
        "nan": lambda: run.step("a", float, "nan"),
        "async": lambda: run.step("a", asyncio.sleep, 0),
        "nameless": lambda: run.step(len, "a"),
        "long": lambda: run.step("a" * 257, count, run),
        "type": lambda: run.step("a", wrongly_declared),
        "huge": lambda: run.step("a", lambda: "x" * (4 << 20)),
        "late": lambda: run.wait_for("go", timeout=-1),
        "kind": lambda: run.call("a", "ehco", 1),
    }[how]()
