"""A client with tasks of its own."""

from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from sluice.client import Client
from sluice.models import Duration, duration_text
from sluice.run import Run
from sluice.task import Task

P = ParamSpec("P")
R = TypeVar("R")


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[Run, P], Coroutine[Any, Any, R]]) -> Task[P, R]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Run, P], R]) -> Task[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]]) -> Task[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R]) -> Task[P, R]: ...


class Sluice(Client):
    """Calls the Sluice at SLUICE_URL with SLUICE_KEY, unless others are given. Making one opens no connection.

    It is safe across threads and forks. A refusal raises a subclass of ApiError, with its status, field and code.
    """

    def __init__(self, url: str | None = None, key: str | None = None, *, patience: float = 60) -> None:
        super().__init__(url, key, patience=patience)
        self.tasks: dict[str, Task[..., Any]] = {}

    def task(self, name: str, *, timeout: Duration = 0, max_attempts: int = 0, deadline: Duration = 0) -> _Decorator:
        """Makes a plain or async function a remote kind. The first word of its name is its queue. Zero means the default.

        The defaults are one minute and three attempts. A worker declares the kind as it starts, and until then only an admin can submit it.
        The type hints may be anything that pydantic knows. Patterns, validators and types that contain themselves are checked only by the
        worker, and fail the job with invalid_input. An exception's class gives the error's code, as in key_error.
        """
        if not isinstance(name, str):
            raise TypeError('a task needs a name, as in @app.task("reports.build")')
        defaults = {"timeout": duration_text(timeout), "max_attempts": max_attempts, "deadline": duration_text(deadline)}

        def register(function: Callable[..., Any]) -> Task[..., Any]:
            if name in self.tasks:
                raise ValueError(f"two tasks are named {name!r}")
            self.tasks[name] = Task(self, name, function, defaults)
            return self.tasks[name]

        return cast(_Decorator, register)
