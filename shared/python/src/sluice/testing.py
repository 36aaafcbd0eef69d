"""Runs a task in a unit test, with no server."""

import asyncio
import io
import json
from collections.abc import Mapping
from typing import IO, Any, ParamSpec, TypeVar, cast

from sluice.errors import Permanent
from sluice.http import to_json
from sluice.run import Run
from sluice.signature import write_result
from sluice.task import Task

P = ParamSpec("P")
R = TypeVar("R")


class LocalRun(Run):
    """Records what a task does. files has the sources that it can open."""

    def __init__(
        self, *, files: Mapping[str, bytes] | None = None, id: str = "01KD3V7Q8R5T2W9X4Y6Z0A1B2C", tenant: str = "default", attempt: int = 1
    ) -> None:
        super().__init__(id, tenant, attempt)
        self.files = dict(files or {})
        self.shares: list[float] = []
        self.text = ""
        self.saved: bytes | None = None

    def execute(self, task: Task[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs one attempt. The input and the result go through JSON, as they would for a worker, and exceptions pass."""
        if task.is_async:
            return asyncio.run(self.execute_async(task, *args, **kwargs))
        return _as_read(task, self._start(task, args, kwargs))

    async def execute_async(self, task: Task[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Is execute for a test that has an event loop of its own."""
        started = self._start(task, args, kwargs)
        return _as_read(task, await started if task.is_async else started)

    def _start(self, task: Task[P, R], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # Strict, since the schema would refuse at submit what a worker would convert.
        return task.start(self, task.signature.arguments_of(to_json(task.signature.input_of(args, kwargs)), strict=True))

    def _progress(self, share: float) -> None:
        self.shares.append(share)

    def _delta(self, text: str) -> None:
        self.text += text

    def _open(self, source: str, max_bytes: float) -> IO[bytes]:
        if source not in self.files:
            raise Permanent("the source is not among the run's files", code="source_not_found")
        self._check_size(len(self.files[source]), max_bytes)
        return io.BytesIO(self.files[source])

    def _save(self, file: IO[bytes], size: int, content_type: str) -> None:
        file.seek(0)
        self.saved = file.read()


def _as_read(task: Task[P, R], value: object) -> R:
    return cast(R, task.signature.read_result(json.loads(write_result(value))))
