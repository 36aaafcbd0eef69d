"""The app that the tests' workers load. Each task notes its start in a file named after its job."""

import asyncio
import ctypes
import os
import signal
import subprocess
import threading
import time
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import sluice
from pydantic import BaseModel, Field
from sluice import Run

app = sluice.Sluice()
GATE = Path("gate")


def note(run):
    with open(run.id, "a") as file:
        file.write(f"{os.getpid()}\n")


class Line(BaseModel):
    sku: Annotated[str, Field(pattern=r"^\w+$")]
    count: Annotated[int, Field(gt=0)] = 1
    parts: list["Line"] = []


class Address(BaseModel):
    city: str


class Invoice(BaseModel):
    due: date
    items: int


class Upper(sluice.File):
    lines: int


@app.task("test.bill", timeout="2h", max_attempts=5, deadline=3 * 86400)
def bill(day: date, lines: list[Line], to: Address | None = None, schema: str = "") -> Invoice:
    return Invoice(due=day.replace(day=28), items=sum(line.count for line in lines))


@app.task("test.echo")
async def echo(value: Any) -> Any:
    return value


@app.task("test.size")
def size(parts: list[str]) -> int:
    return sum(map(len, parts))


@app.task("test.upper")
def upper(run: Run, source: str, max_bytes: int = 1 << 30) -> Upper:
    with run.open(source, max_bytes) as file:
        text = file.read()
    return Upper(**run.save(text.upper().strip(b"-"), "text/plain").model_dump(), lines=text.count(b"\n"))


@app.task("test.copy")
async def copy(run: Run, source: str) -> sluice.File:
    with await run.open_async(source) as file:
        return await run.save_async(file)


@app.task("test.talk")
def talk(run: Run, words: list[str], gated: bool = False) -> str:
    for i, word in enumerate(words):
        run.delta(word)
        run.progress((i + 1) / len(words) / 2)
    while gated and not GATE.exists():
        time.sleep(0.01)
    run.delta("\ud800.")
    return "said"


@app.task("test.fail")
def fail(run: Run, how: str) -> Any:
    note(run)
    if len(Path(run.id).read_text().split()) > 1:
        return run.attempt
    if how == "exit":
        raise SystemExit(3)
    if how == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if how in (results := {"nan": float("nan"), "object": object(), "huge": "x" * (5 << 20), "deep": eval("[" * 99 + "]" * 99)}):
        return results[how]
    raise {
        "plain": KeyError("a secret prompt"),
        "permanent": sluice.Permanent("no such user", code="no_user"),
        "retry": sluice.Retry("later", code="busy", after=0.01),
        "snooze": sluice.Snooze(0.01),
        "unknown": sluice.OutcomeUnknown("the reply was cut"),
        "named": type("Snoozed", (Exception,), {})(),
    }[how]


@app.task("test.poison")
def poison(run: Run) -> None:
    note(run)
    time.sleep(0.3)
    signal.raise_signal(signal.SIGSEGV)


@app.task("test.gated", timeout="10m")
def gated(run: Run) -> str:
    note(run)
    try:
        while not GATE.exists():
            try:
                time.sleep(0.01)
            except Exception:  # noqa: BLE001, S110 (as careless tasks do)
                pass
    finally:
        Path(f"{run.id}.left").touch()
    return "through"


@app.task("test.gated_async", timeout="10m")
async def gated_async(run: Run) -> str:
    note(run)
    try:
        while not GATE.exists():
            await asyncio.sleep(0.01)
    finally:
        Path(f"{run.id}.left").touch()
    return "through"


@app.task("test.sleep", timeout="1h")
def sleep(run: Run, seconds: float) -> str:
    note(run)
    time.sleep(seconds)
    return "rested"


@app.task("test.shell")
def shell(run: Run) -> None:
    child = subprocess.Popen(["sleep", "600"])
    Path(run.id).write_text(str(child.pid))
    child.wait()


@app.task("test.block_loop")
async def block_loop(run: Run, seconds: int) -> str:
    note(run)
    time.sleep(seconds)  # noqa: ASYNC251 (the point of it)
    return "unblocked"


@app.task("test.hold_gil")
def hold_gil(run: Run, seconds: int) -> int:
    """Gives how often another thread got to run meanwhile."""
    note(run)
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.1):
            ticks.append(1)

    threading.Thread(target=tick).start()
    ctypes.PyDLL(None).sleep(seconds)  # Unlike CDLL, it keeps the GIL.
    done.set()
    return len(ticks)


@app.task("test.fill_pool")
async def fill_pool(run: Run) -> None:
    loop = asyncio.get_running_loop()
    for _ in range(100):
        loop.run_in_executor(None, threading.Event().wait)
    note(run)
