"""The process that loads the app and runs its tasks: plain ones in threads, and async ones on one event loop."""

import asyncio
import ctypes
import importlib
import math
import os
import queue
import signal
import sys
import threading

from sluice.app import Sluice
from sluice.http import Api
from sluice.worker.leased_run import LeasedRun
from sluice.worker.messages import Channel, Outcome, failure, log_to_stderr

_PR_SET_PDEATHSIG = 1


class Runner:
    def __init__(self, app: Sluice, channel: Channel) -> None:
        self._app, self._channel = app, channel
        self._api = Api(app.api.url, app.api.key, patience=math.inf, only_sluice_refuses=True)
        self._runs: dict[str, LeasedRun] = {}
        self._plain: queue.SimpleQueue[LeasedRun] = queue.SimpleQueue()
        self._loop = asyncio.new_event_loop()
        self._coroutines: set[asyncio.Task[None]] = set()  # The loop itself would let one be collected.

    def serve(self, concurrency: int) -> None:
        for _ in range(concurrency if not all(task.is_async for task in self._app.tasks.values()) else 0):
            threading.Thread(target=self._run_plain, daemon=True).start()
        threading.Thread(target=self._obey, daemon=True).start()
        declarations = {name: task.declaration() for name, task in self._app.tasks.items()}
        self._channel.send("ready", self._api.url, self._api.key, declarations)
        asyncio.set_event_loop(self._loop)
        self._loop.run_forever()

    def _obey(self) -> None:
        for messages in self._channel.receive():
            for message in messages:
                match message:
                    case "run", job if job["kind"] not in self._app.tasks:  # The code has changed since the claim.
                        self._channel.send("end", job["lease"], failure("not_started", "the worker no longer has the task"))
                    case "run", job:
                        task = self._app.tasks[job["kind"]]
                        run = self._runs[job["lease"]] = LeasedRun(self._api, self._channel, task, job)
                        if task.is_async:
                            self._loop.call_soon_threadsafe(self._start_async, run)
                        else:
                            self._plain.put(run)
                    case "stop", lease if stopped := self._runs.get(lease):
                        stopped.stop()
                    case "flushed", lease if waiting := self._runs.get(lease):
                        waiting.flushed.set()
                    case ("drain",):
                        for running in list(self._runs.values()):
                            running.ends = 0
                    case ("exit",):
                        self._loop.call_soon_threadsafe(self._loop.stop)
        os.killpg(os.getpid(), signal.SIGKILL)  # Nobody renews these jobs any more, so others will get them.

    def _run_plain(self) -> None:
        while True:
            run = self._plain.get()
            self._end(run, run.execute())

    def _start_async(self, run: LeasedRun) -> None:
        async def execute() -> None:
            self._end(run, await run.execute_async())

        coroutine = self._loop.create_task(execute())
        self._coroutines.add(coroutine)
        coroutine.add_done_callback(self._coroutines.discard)

    def _end(self, run: LeasedRun, outcome: Outcome) -> None:
        del self._runs[run.lease]
        self._channel.send("end", run.lease, outcome)


def _load(where: str) -> Sluice:
    module, _, name = where.partition(":")
    app = getattr(importlib.import_module(module), name or "app", None)
    if not isinstance(app, Sluice):
        sys.exit(f"the module {module} has no Sluice named {name or 'app'}: give it as MODULE:NAME")
    return app


def main(handle: str, where: str, concurrency: str) -> None:
    if sys.platform == "linux":  # A task that holds the GIL would keep _obey from seeing the supervisor end.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    # systemd signals every process of a service, but the supervisor decides. SIG_IGN would pass on to a task's own children.
    signal.signal(signal.SIGTERM, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    os.set_inheritable(int(handle), False)
    app = _load(where)
    log_to_stderr()
    Runner(app, Channel(int(handle))).serve(int(concurrency))


if __name__ == "__main__":
    main(*sys.argv[1:])
