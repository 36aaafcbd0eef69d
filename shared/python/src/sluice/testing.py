"""Runs a task in a unit test, with no server."""

import asyncio
import copy
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, NoReturn, ParamSpec, TypeVar, cast

from sluice.errors import Permanent, Stopped
from sluice.http import from_json, to_json
from sluice.models import seconds_in
from sluice.run import Run
from sluice.signature import write_result
from sluice.task import Task

P = ParamSpec("P")
R = TypeVar("R")


class LocalRun(Run):
    """Records what a task does, and answers its steps at once.

    files has the sources that it can open. signals has the payloads that its waits get, by name and in turn. children has
    for each kind that it calls a task, or a function from the input to the result, whose exception is the child's failure.
    Sleeps take no time, and a wait with no signal runs out at once.
    """

    def __init__(
        self,
        *,
        files: Mapping[str, bytes] | None = None,
        signals: Mapping[str, Iterable[object]] | None = None,
        children: Mapping[str, Task[..., Any] | Callable[[Any], object]] | None = None,
        id: str = "01KD3V7Q8R5T2W9X4Y6Z0A1B2C",
        tenant: str = "default",
        attempt: int = 1,
    ) -> None:
        super().__init__(id, tenant, attempt)
        self.files, self.children = dict(files or {}), dict(children or {})
        self.signals = {name: list(payloads) for name, payloads in (signals or {}).items()}
        self.shares: list[float] = []
        self.text = ""
        self.saved: bytes | None = None
        self.steps: dict[str, Any] = {}
        """The finished steps' values. Executing the same task with the same input again is its next attempt, and keeps them."""
        self.slept: list[float] = []
        self.called: list[dict[str, Any]] = []
        """The children's requests."""
        self._job: tuple[str, bytes] | None = None

    def execute(self, task: Task[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs one attempt. The input and the result go through JSON, as they would for a worker, and exceptions pass.

        After each step that waits, the task runs again from its top.
        """
        if task.is_async:
            return asyncio.run(self.execute_async(task, *args, **kwargs))
        while True:
            with self._until_suspended():
                value = self._start(task, args, kwargs)
            if not self._over:
                return _as_read(task, value)

    async def execute_async(self, task: Task[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Is execute for a test that has an event loop of its own."""
        if not task.is_async:
            return self.execute(task, *args, **kwargs)
        while True:
            with self._until_suspended():
                value = await self._start(task, args, kwargs)
            if not self._over:
                return _as_read(task, value)

    @contextmanager
    def _until_suspended(self) -> Iterator[None]:
        self._begin(copy.deepcopy(self.steps))
        try:
            yield
        except BaseException:
            if not self._over:
                raise
        if self._over:
            self.text = ""

    def _start(self, task: Task[P, R], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        input = to_json(task.signature.input_of(args, kwargs))
        if self._job not in (None, (task.name, input)):
            self.steps = {}
            self._begin({})
        self._job = (task.name, input)
        # Strict, since the schema would refuse at submit what a worker would convert.
        return task.start(self, task.signature.arguments_of(input, strict=True))

    def _take(self, name: str, step: dict[str, Any]) -> Any:
        match step:
            case {"value": value}:
                self.steps[name] = value
                return copy.deepcopy(value)
            case {"sleep": duration}:
                self.slept.append(seconds_in(duration))
                self.steps[name] = None
            case {"signal": signal} if self.signals.get(signal):
                self.steps[name] = {"payload": from_json(to_json(self.signals[signal].pop(0)))}
            case {"timeout": _}:
                self.steps[name] = {"timed_out": True}
            case {"signal": signal}:
                raise Permanent(
                    f"the wait for {signal!r} has no timeout, and the run's signals have nothing for it", code="deadline_exceeded"
                )
            case {"call": call}:
                self.steps[name] = [self._child(request) for request in call] if isinstance(call, list) else self._child(call)
        raise Stopped

    def _child(self, request: dict[str, Any]) -> dict[str, Any]:
        if (answer := self.children.get(request["kind"])) is None:
            raise Permanent(f"the run's children have nothing for the kind {request['kind']!r}", code="invalid_step")
        self.called.append(request)
        id = f"child-{len(self.called)}"
        try:
            if isinstance(answer, Task):
                run = LocalRun(files=self.files, children=self.children, id=id, tenant=self.tenant)
                result = run.execute(answer, **request["input"])
            else:
                result = answer(request["input"])
        except AssertionError:
            raise
        except Exception as error:  # noqa: BLE001 (it is the child's failure)
            return {"id": id, "state": "failed", "error": {"code": getattr(error, "code", "error"), "message": str(error)}}
        return {"id": id, "state": "done", "result": from_json(write_result(result))}

    def _lasts(self, seconds: float) -> bool:
        return True

    def _leave(self) -> NoReturn:
        raise Stopped

    def _progress(self, share: float) -> None:
        self.shares.append(share)

    def _delta(self, text: str) -> None:
        self.text += text

    def _open(self, source: str, max_bytes: float) -> IO[bytes]:
        if (content := self.saved if source == f"sluice://jobs/{self.id}" else self.files.get(source)) is None:
            raise Permanent("the source is not among the run's files", code="source_not_found")
        self._check_size(len(content), max_bytes)
        return io.BytesIO(content)

    def _save(self, file: IO[bytes], size: int, content_type: str) -> None:
        file.seek(0)
        self.saved = file.read()


def _as_read(task: Task[P, R], value: object) -> R:
    return cast(R, task.signature.read_result(json.loads(write_result(value))))
