"""Gives claimed jobs to runners, and sees each to an outcome whatever its task does."""

import math
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from sluice.errors import ApiError
from sluice.http import Api
from sluice.worker.attempts import Attempt
from sluice.worker.leases import Leases
from sluice.worker.messages import SUSPENDED, Message, Outcome, Settings, failure, log
from sluice.worker.process import RunnerProcess

_TICK = 0.05
_STOP_GRACE = 3
"""How long a task has to stop before its process is given up."""
_LAST_CALLS = 5
"""How long outcomes may take to be stored, once the worker must end."""
_RESTART_PAUSE = 1
_PLACING_TIME = 1

_LOST = failure("interrupted", "the lease is over")
_INTERRUPTED = failure("interrupted", "the worker was shut down")
_NOT_STARTED = failure("not_started", "the worker gave the job back")


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.RLock()
        self._room_made = threading.Condition(self._lock)
        self._runners: list[RunnerProcess] = []
        self._readers: dict[RunnerProcess, threading.Thread] = {}
        self._unplaced: deque[Attempt] = deque()
        self._declarations: dict[str, Any] = {}
        self._api: Api | None = None
        self._leases: Leases
        self._halt_at = math.inf
        """When running tasks are told to stop. Once it is set, nothing more is claimed."""
        self._starting = False
        """Claimed jobs are waiting for their first heartbeat."""
        self._restart_at = 0.0
        self._status = 0

    def run(self) -> int:
        """Works until it is signalled or refused, and gives the exit status."""
        signal.signal(signal.SIGTERM, lambda number, _: self._on_signal(number, self._settings.drain))
        signal.signal(signal.SIGINT, lambda number, _: self._on_signal(number, 0))
        try:
            if api := self._await_app():
                self._leases = Leases(api, self._settings, self._lock, lambda attempt: self._halt(attempt, _LOST))
                for loop in (self._keep_claiming, self._leases.keep_beating, self._leases.keep_finishing):
                    self._in_background(loop)
                while self._halt_at == math.inf:
                    self._tend()
                self._drain()
        finally:
            for runner in self._runners:
                runner.channel.send("exit")
            for runner in self._runners:
                runner.kill(grace=_STOP_GRACE if runner.ready and not runner.running else 0)
        return self._status

    def _on_signal(self, number: int, drain: float) -> None:
        self._halt_at = min(self._halt_at, time.monotonic() + drain)
        signal.signal(number, signal.SIG_DFL)  # The same one again ends the process at once.

    def _give_up(self, cause: object) -> None:
        log.error("%s", cause)
        self._status, self._halt_at = 1, min(self._halt_at, time.monotonic())

    def _in_background(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except ApiError as refusal:
                self._give_up(f"Sluice refused the worker: {refusal}")
            except BaseException:
                self._give_up("the worker cannot go on")
                raise

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _start_runner(self) -> RunnerProcess:
        runner = RunnerProcess(self._settings)

        def listen() -> None:
            for messages in runner.channel.receive():
                with self._lock:
                    for message in messages:
                        self._hear(runner, message)
                    self._place()

        with self._lock:
            self._runners.append(runner)
        self._readers[runner] = self._in_background(listen)
        return runner

    def _await_app(self) -> Api | None:
        """Lets the first runner load the app, which names the Sluice. This process never imports it."""
        runner = self._start_runner()
        while not runner.ready and self._halt_at == math.inf:
            if runner.ending():
                self._give_up(f"could not load {self._settings.app}")
            time.sleep(_TICK)
        return self._api if self._halt_at == math.inf else None

    def _hear(self, runner: RunnerProcess, message: Message) -> None:
        match message:
            case "end", lease, outcome if attempt := runner.running.pop(lease, None):
                self._leases.end(attempt, outcome if outcome.code == "done" or outcome == SUSPENDED else attempt.halted_as or outcome)
            case "progress", lease, share if attempt := runner.running.get(lease):
                attempt.progress = share
                self._leases.note_news()
            case "delta", lease, text if attempt := runner.running.get(lease):
                attempt.add_text(text)
                self._leases.note_news()
            case "flush", lease if attempt := runner.running.get(lease):
                attempt.flushing = True
            case "ready", url, key, declarations:
                kinds = self._settings.kinds or list(declarations)
                if missing := [kind for kind in kinds if kind not in declarations] if kinds else ["at all"]:
                    self._give_up(f"{self._settings.app} has no task {missing[0]}")
                    return
                self._declarations = {kind: declarations[kind] for kind in kinds}
                self._api = Api(url, key, patience=0, only_sluice_refuses=True)
                runner.ready = True

    def _room(self) -> int:
        """Counts a retired runner's other tasks against the whole, so that its successor adds no load."""
        concurrency = self._settings.concurrency
        in_runners = sum(concurrency - len(runner.running) for runner in self._runners if runner.ready and not runner.retired)
        in_retired = sum(not attempt.outcome for runner in self._runners if runner.retired for attempt in runner.running.values())
        return in_runners - in_retired - len(self._unplaced)

    def _place(self) -> None:
        while self._unplaced:
            willing = (runner for runner in self._runners if runner.ready and not runner.retired)
            runner = min(willing, key=lambda runner: len(runner.running), default=None)
            if not runner or len(runner.running) >= self._settings.concurrency:
                break
            attempt = self._unplaced.popleft()
            runner.running[attempt.lease] = attempt
            runner.channel.send("run", attempt.job)
        self._room_made.notify()

    def _keep_claiming(self) -> None:
        declared = None
        while self._halt_at == math.inf:
            if declared != self._declarations:
                self._leases.declare(declared := self._declarations)
                log.info("working as %s on %s", self._settings.name, ", ".join(declared))
            with self._lock:
                self._room_made.wait_for(lambda: self._room() > 0)
                room = self._room()
            if self._halt_at == math.inf:
                self._take(self._leases.claim(list(self._declarations), room, self._settings.wait))

    def _take(self, jobs: list[dict[str, Any]]) -> None:
        if not jobs:
            return
        self._starting = True
        attempts = self._leases.start(jobs) if self._halt_at == math.inf else None
        with self._lock:
            for attempt in [Attempt(job) for job in jobs] if attempts is None else attempts:
                self._leases.hold(attempt)
                if attempts is None or self._halt_at != math.inf:
                    attempt.ends = 0  # So that it gets no heartbeat.
                    self._leases.end(attempt, _NOT_STARTED)
                else:
                    self._unplaced.append(attempt)
            self._place()
            self._starting = False

    def _halt(self, attempt: Attempt, outcome: Outcome) -> None:
        if attempt.halted_as or attempt.outcome:
            return
        attempt.halted_as, attempt.halted_at = outcome, time.monotonic()
        if attempt in self._unplaced:
            self._unplaced.remove(attempt)
            self._leases.end(attempt, _NOT_STARTED)
        for runner in self._runners:
            if attempt.lease in runner.running:
                runner.channel.send("stop", attempt.lease)

    def _tend(self) -> None:
        """Does what time and the ends of processes set off."""
        time.sleep(_TICK)
        now = time.monotonic()
        with self._lock:
            for attempt in self._leases.held.values():
                if now >= self._halt_at:
                    self._halt(attempt, _INTERRUPTED)
                elif now >= attempt.ends:
                    self._halt(attempt, failure("timeout", f"the attempt took longer than {attempt.job['timeout']}"))
            # Their runner has died since the claim, and the next is slow to load.
            for attempt in [attempt for attempt in self._unplaced if now >= attempt.began + _PLACING_TIME]:
                self._halt(attempt, _NOT_STARTED)
            self._answer_flushes()
            over = [runner for runner in self._runners if self._is_over(runner, now)]
            for runner in over:
                runner.retired = True
        for runner in over:
            self._bury(runner)
        while now >= self._restart_at and self._halt_at == math.inf and self._lacks_runner():
            self._start_runner()

    def _answer_flushes(self) -> None:
        for runner in self._runners:
            for attempt in runner.running.values():
                if attempt.flushing and (attempt.halted_as or not attempt.has_news()):
                    attempt.flushing = False
                    runner.channel.send("flushed", attempt.lease)

    def _lacks_runner(self) -> bool:
        return sum(not runner.retired for runner in self._runners) < self._settings.processes

    def _is_over(self, runner: RunnerProcess, now: float) -> bool:
        for attempt in runner.running.values():
            if attempt.halted_as and not attempt.outcome and now >= attempt.halted_at + _STOP_GRACE:
                log.warning("job %s did not stop, so its process takes no more tasks and is replaced", attempt.job["id"])
                self._leases.end(attempt, attempt.halted_as)
                runner.retired = True
        return bool(runner.ending()) or runner.retired and all(attempt.outcome for attempt in runner.running.values())

    def _bury(self, runner: RunnerProcess) -> None:
        if ending := runner.ending():
            log.warning("the process that ran %d tasks %s", len(runner.running), ending)
        runner.kill()
        self._readers.pop(runner).join(1)  # What it finished before it died still counts.
        with self._lock:
            self._runners.remove(runner)
            for attempt in runner.running.values():
                self._leases.end(attempt, attempt.halted_as or failure("worker_lost", f"the process that ran the task {ending}"))
            runner.running.clear()
            self._place()
        if not runner.ready:
            self._restart_at = time.monotonic() + _RESTART_PAUSE

    def _drain(self) -> None:
        log.info("stopping: no other task starts, and running ones have %.0f s to end", max(self._halt_at - time.monotonic(), 0))
        closing = self._in_background(lambda: self._take(self._leases.close_claim(list(self._declarations))))
        with self._lock:
            for runner in self._runners:
                runner.channel.send("drain")
            for attempt in list(self._unplaced):
                self._halt(attempt, _NOT_STARTED)
        while (self._leases.held or self._starting or closing.is_alive()) and time.monotonic() < self._halt_at + _STOP_GRACE + _LAST_CALLS:
            self._tend()
