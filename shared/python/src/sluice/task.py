"""A function that runs as a remote kind."""

import copy
import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypeVar, Unpack
from urllib.parse import quote

from sluice.client import Client, JobHandle
from sluice.errors import Forbidden, Invalid
from sluice.http import in_thread
from sluice.models import Options
from sluice.run import Run
from sluice.signature import Signature

P = ParamSpec("P")
R = TypeVar("R")


class Task(Generic[P, R]):
    """What Sluice.task makes of a function. P leaves out its Run."""

    def __init__(self, client: Client, name: str, function: Callable[..., Any], defaults: dict[str, Any]) -> None:
        self.name, self.function, self.__doc__ = name, function, function.__doc__
        self.is_async = inspect.iscoroutinefunction(function)
        self._client, self._defaults, self._options = client, defaults, Options()

    @cached_property
    def signature(self) -> Signature:
        """Is read at first use, when the types that its hints name have been defined."""
        return Signature(self.function)

    def declaration(self) -> dict[str, Any]:
        return {**self._defaults, "input_schema": self.signature.schema()}

    def start(self, run: Run, arguments: dict[str, Any]) -> Any:
        """Calls the function, and so gives a coroutine if that is async."""
        return self.function(run, **arguments) if self.signature.takes_run else self.function(**arguments)

    def options(self, **options: Unpack[Options]) -> "Task[P, R]":
        """Gives the same task with options for its submits, as in task.options(delay="1h").submit(…)."""
        changed = copy.copy(self)
        changed._options = self._options | options
        return changed

    def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> JobHandle[R]:
        """Queues a job. If no worker has declared the task yet and the key may, it does that first."""
        input = self.signature.input_of(args, kwargs)
        try:
            return self.job(self._client.submit(self.name, input, **self._options).id)
        except Invalid as refusal:
            if refusal.field != "kind":
                raise
            try:
                self._client.api.call("PUT", kind_path(self.name), self.declaration())
            except Forbidden:
                raise refusal from None
        return self.job(self._client.submit(self.name, input, **self._options).id)

    async def submit_async(self, /, *args: P.args, **kwargs: P.kwargs) -> JobHandle[R]:
        return await in_thread(lambda: self.submit(*args, **kwargs))

    def job(self, id: str) -> JobHandle[R]:
        """Gives the handle of an earlier job of this task, and makes no call."""
        return JobHandle(self._client.api, id, self.signature.read_result)


def kind_path(name: str) -> str:
    return f"/v1/kinds/{quote(name, safe='')}"
