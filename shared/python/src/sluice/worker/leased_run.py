"""The Run of an attempt that a worker holds the lease of."""

import asyncio
import ctypes
import io
import re
import tempfile
import threading
import time
import traceback
from typing import IO, Any, NoReturn

from sluice.errors import Conflict, Forbidden, Invalid, NotFound, OutcomeUnknown, Permanent, Retry, Snooze, Stopped
from sluice.http import Api, from_json, in_thread, to_json
from sluice.models import duration_text, seconds_in
from sluice.run import Run
from sluice.signature import write_result
from sluice.task import Task
from sluice.worker.messages import SUSPENDED, Channel, Outcome, failure, log, success

_FREE_CODES = ("snoozed", "not_started", "interrupted", "worker_lost")
"""An exception that happens to have such a name must still spend an attempt."""


class LeasedRun(Run):
    def __init__(self, api: Api, channel: Channel, task: Task[..., Any], job: dict[str, Any]) -> None:
        super().__init__(job["id"], job["tenant"], job["attempt"], job.get("traceparent"))
        self.lease: str = job["lease"]
        self.ends = time.monotonic() + seconds_in(job["timeout"])
        self.flushed = threading.Event()
        """Is set while the supervisor has no text or progress of its to send."""
        self.flushed.set()
        self._left_as: Outcome | None = None
        """The outcome, once a step has ended the run."""
        self._api, self._channel, self._task, self._job = api, channel, task, job
        self._lock, self._stopped = threading.Lock(), False
        self._thread: int | None = None
        self._coroutine: asyncio.Task[Any] | None = None

    def execute(self) -> Outcome:
        try:
            try:
                with self._lock:
                    if self._stopped:
                        raise Stopped
                    self._thread = threading.get_ident()
                value = self._task.start(self, self._prepare())
            finally:
                with self._lock:
                    if self._stopped and self._thread:
                        _raise_in(self._thread, None)  # It must not land in this thread's next task.
                    self._thread = None
            return self._left_as or success(write_result(value))
        except BaseException as error:  # noqa: BLE001 (even sys.exit ends only the attempt)
            return self._left_as or self._failure_of(error)

    async def execute_async(self) -> Outcome:
        try:
            with self._lock:
                if self._stopped:
                    raise Stopped
                self._coroutine = asyncio.current_task()
            arguments = await in_thread(self._prepare) if "input_url" in self._job or "steps_url" in self._job else self._prepare()
            value = await self._task.start(self, arguments)
            return self._left_as or success(write_result(value))
        except BaseException as error:  # noqa: BLE001 (even sys.exit ends only the attempt)
            return self._left_as or self._failure_of(error)

    def stop(self) -> None:
        """Cancels a coroutine, or raises Stopped in a thread once that next runs Python code."""
        with self._lock:
            if self._stopped:
                return
            self._stopped = self._over = True
            self.flushed.set()
            if self._coroutine:
                self._coroutine.get_loop().call_soon_threadsafe(self._coroutine.cancel)
            elif self._thread:
                _raise_in(self._thread, Stopped)

    def _prepare(self) -> dict[str, Any]:
        """Gives the task's arguments, and readies its steps."""
        self._begin(self._part(self._job, "steps"))
        return self._task.signature.arguments_of(to_json(self._part(self._job, "input")))

    def _part(self, reply: dict[str, Any], name: str) -> Any:
        """One that is too large for its reply comes as a link."""
        if f"{name}_url" not in reply:
            return reply[name]
        text = io.BytesIO()
        self._api.download(reply[f"{name}_url"], text)
        return from_json(text.getvalue())

    def _failure_of(self, error: BaseException) -> Outcome:
        match error:
            case Permanent():
                return failure(error.code, str(error), permanent=True)
            case Retry():
                return failure(error.code, str(error), retry_after=duration_text(error.after or 0))
            case Snooze():
                return failure("snoozed", "the task asked to run again later", retry_after=duration_text(error.after))
            case OutcomeUnknown():
                return failure("outcome_unknown", str(error))
        if not self._stopped:
            # The message may quote a prompt, so it goes only into the job.
            frames = "".join(traceback.format_tb(error.__traceback__)[2:]).rstrip()
            log.warning("job %s raised %s\n%s", self.id, type(error).__name__, frames)
        code = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", type(error).__name__).lower()
        return failure("error" if code in _FREE_CODES else code, traceback.format_exception_only(error)[-1].strip())

    def _progress(self, share: float) -> None:
        self.flushed.clear()
        self._channel.send("progress", self.lease, share)

    def _delta(self, text: str) -> None:
        self.flushed.clear()
        self._channel.send("delta", self.lease, text)

    def _ask(self, route: str, **fields: object) -> Any:
        """Outlasts any outage: the supervisor stops the task at its timeout."""
        try:
            return from_json(self._api.call("POST", f"/v1/worker/{route}", {"lease": self.lease, **fields}))
        except Conflict:
            raise Stopped from None

    def _take(self, name: str, step: dict[str, Any]) -> Any:
        if "value" not in step and not self.flushed.is_set():  # Without the lease, they would be dropped.
            self._channel.send("flush", self.lease)
            self.flushed.wait()
        try:
            answer = self._ask("step", name=name, **step)
        except (Invalid, Forbidden, NotFound) as refusal:
            raise Permanent(f"step {name!r}: {refusal}", code=refusal.code or "invalid_step") from None
        if not answer["done"]:
            self._end_as(SUSPENDED)
        self.attempt = 1
        return self._part(answer, "value")

    def _lasts(self, seconds: float) -> bool:
        return time.monotonic() + seconds < self.ends

    def _leave(self) -> NoReturn:
        self._end_as(failure("snoozed", "the run had too little time left for its next step", retry_after="1ms"))

    def _end_as(self, outcome: Outcome) -> NoReturn:
        """Also stops a task whose step runs in another thread or coroutine, and may have its exception swallowed."""
        self._left_as = outcome
        if self._thread != threading.get_ident():
            self.stop()
        raise Stopped

    def _open(self, source: str, max_bytes: float) -> IO[bytes]:
        try:
            found = self._ask("open", source=source)
        except (NotFound, Invalid) as refusal:
            raise Permanent(str(refusal), code="source_not_found" if isinstance(refusal, NotFound) else "invalid_input") from None
        self._check_size(found["bytes"], max_bytes)
        copy = tempfile.NamedTemporaryFile(prefix="sluice-")  # noqa: SIM115 (the task closes it)
        self._api.download(found["url"], copy)
        return copy

    def _save(self, file: IO[bytes], size: int, content_type: str) -> None:
        if link := self._ask("save", bytes=size).get("upload_url"):
            self._api.put(link, file, size, content_type)


def _raise_in(thread: int, error: type[BaseException] | None) -> None:
    """With None, it takes back an error that has yet to be raised."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error and ctypes.py_object(error))
