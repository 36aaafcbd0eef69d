"""The durable steps that a Run offers."""

import asyncio
import inspect
import re
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NoReturn, ParamSpec, TypeVar, Unpack, cast, get_type_hints, overload

from pydantic import TypeAdapter, ValidationError

from sluice.errors import ChildFailed, Permanent, SignalTimeout, Stopped
from sluice.http import from_json, in_thread, strict_json, to_json
from sluice.models import Child, Duration, Options, Request, duration_text, request_of

P = ParamSpec("P")
T = TypeVar("T")

_MAX_NAME_BYTES = 256
_within: ContextVar[tuple["Steps", str] | None] = ContextVar("within", default=None)


class Steps(ABC):
    """A task that resumes runs again from its top, and its finished steps give their stored values.

    Steps go by name, and a repeated name by its count. Each method that ends in _async is its twin for a coroutine.
    """

    def __init__(self) -> None:
        self._begin({})

    def _begin(self, finished: dict[str, Any]) -> None:
        """Begins a run, with the values of the steps that earlier ones have finished."""
        self._finished, self._counts = finished, Counter[str]()
        self._longest = 0.0
        """The time of the slowest value that this run has stored."""
        self._changed = threading.Condition()
        self._working, self._ending, self._over = 0, False, False

    def step(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Calls the function once, and stores what it gives. That goes through JSON, and comes back as the type that it is declared to return."""
        if inspect.iscoroutinefunction(function):
            raise _invalid(name, "its function is async, so await step_async")
        unique = self._next(name)
        if unique not in self._finished:
            if self._is_short_of_time():
                self._alone(self._leave)
            with self._work_on(name) as began:
                self._store(unique, function(*args, **kwargs), began)
        return cast(T, self._read(unique, function))

    @overload
    def step_async(self, name: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]: ...
    @overload
    def step_async(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]: ...
    async def step_async(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Awaits an async function, and gives a plain one a thread."""
        unique = self._next(name)
        if unique not in self._finished:
            if self._is_short_of_time():
                await in_thread(lambda: self._alone(self._leave))
            while self._ending:  # Waiting for the condition would block the loop.
                await asyncio.sleep(0.01)
            with self._work_on(name) as began:
                started = (
                    function(*args, **kwargs)
                    if inspect.iscoroutinefunction(function)
                    else await in_thread(lambda: function(*args, **kwargs))
                )
                value = await started if inspect.isawaitable(started) else started
                await in_thread(lambda: self._store(unique, value, began))
        return self._read(unique, function)

    def sleep(self, name: str, duration: Duration) -> None:
        """Suspends the job for that long. Its deadline still holds."""
        self._wait(self._next(name), sleep=_not_negative(duration))

    async def sleep_async(self, name: str, duration: Duration) -> None:
        await self._wait_async(name, sleep=_not_negative(duration))

    def wait_for(self, signal: str, timeout: Duration | None = None) -> Any:
        """Suspends the job until it has a signal of that name, and gives its payload or raises SignalTimeout."""
        return _payload_of(signal, self._wait(self._next(signal), **_signal_step(signal, timeout)))

    async def wait_for_async(self, signal: str, timeout: Duration | None = None) -> Any:
        return _payload_of(signal, await self._wait_async(signal, **_signal_step(signal, timeout)))

    def call(self, name: str, kind: str, input: object, **options: Unpack[Options]) -> Any:
        """Submits a child job, suspends this one until that is final, and gives its result or raises ChildFailed."""
        return _result_of(self._wait(self._next(name), call=request_of(kind, input, options)))

    async def call_async(self, name: str, kind: str, input: object, **options: Unpack[Options]) -> Any:
        return _result_of(await self._wait_async(name, call=request_of(kind, input, options)))

    def call_many(self, name: str, requests: Iterable[Request]) -> list[Child]:
        """Submits up to 1,000 children, suspends the job until all are final, and gives how each has ended."""
        return [Child.model_validate(child) for child in self._wait(self._next(name), call=_requests_of(requests))]

    async def call_many_async(self, name: str, requests: Iterable[Request]) -> list[Child]:
        return [Child.model_validate(child) for child in await self._wait_async(name, call=_requests_of(requests))]

    def _next(self, name: str) -> str:
        """Gives a step's name on the wire. A # in the task's name is doubled, so that no such name can look like a numbered one."""
        if (within := _within.get()) and within[0] is self:
            raise _invalid(name, f"cannot be taken inside the step {within[1]!r}, which a later run passes over")
        if not isinstance(name, str):
            raise _invalid(name, "a step's first argument is its name")
        with self._changed:
            self._counts[name] += 1
            unique = name.replace("#", "##") + (f"#{self._counts[name]}" if self._counts[name] > 1 else "")
        if not 0 < len(unique.encode(errors="replace")) <= _MAX_NAME_BYTES or re.search("[\0-\x1f\x7f-\x9f\ud800-\udfff]", unique):
            raise _invalid(name, f"its name must be 1 to {_MAX_NAME_BYTES} bytes of text, with no control character")
        return unique

    def _is_short_of_time(self) -> bool:
        """A step that is cut off would be paid for twice."""
        return self._longest > 0 and not self._lasts(2 * self._longest)

    @contextmanager
    def _work_on(self, name: str) -> Iterator[float]:
        with self._changed:
            self._await(lambda: not self._ending)
            self._working += 1
        outside, began = _within.set((self, name)), time.monotonic()
        try:
            yield began
            self._longest = max(self._longest, time.monotonic() - began)
        finally:
            _within.reset(outside)
            with self._changed:
                self._working -= 1
                self._changed.notify_all()

    def _await(self, holds: Callable[[], bool]) -> None:
        """Wakes now and then, since a thread is stopped only while it runs Python code."""
        while not self._changed.wait_for(lambda: self._over or holds(), 0.1):
            pass
        if self._over:
            raise Stopped

    def _alone(self, may_end_the_run: Callable[[], T]) -> T:
        """Lets the values that are under way be stored first."""
        with self._changed:
            if self._working and _is_on_a_loop():
                raise Permanent("a step that waits would block the loop that another runs on: await its _async twin", code="invalid_step")
            self._await(lambda: not self._working and not self._ending)
            self._ending = True
        try:
            return may_end_the_run()
        except Stopped:
            self._over = True
            raise
        finally:
            with self._changed:
                self._ending = False
                self._changed.notify_all()

    def _store(self, unique: str, value: object, began: float) -> None:
        step = {"value": value, "took": duration_text(time.monotonic() - began)}
        self._finished[unique] = self._take(unique, _written(unique, step))

    def _read(self, unique: str, function: Callable[..., Any]) -> Any:
        try:
            return _reader_for(function).validate_json(to_json(self._finished[unique]))
        except ValidationError as error:
            raise _invalid(unique, f"its value is not what its function is declared to return: {error.errors()[0]['msg']}") from None

    def _wait(self, unique: str, **step: object) -> Any:
        if unique not in self._finished:
            self._finished[unique] = self._alone(lambda: self._take(unique, _written(unique, step)))
        return self._finished[unique]

    async def _wait_async(self, name: str, **step: object) -> Any:
        unique = self._next(name)
        if unique in self._finished:
            return self._finished[unique]
        await asyncio.sleep(0)  # Steps that were started beside this one get under way first.
        return await in_thread(lambda: self._wait(unique, **step))

    @abstractmethod
    def _take(self, name: str, step: dict[str, Any]) -> Any:
        """Gives the step's value, or raises Stopped once the job is suspended."""

    @abstractmethod
    def _lasts(self, seconds: float) -> bool:
        """Says whether the run has that long for another step."""

    @abstractmethod
    def _leave(self) -> NoReturn:
        """Ends the run, for one with all its time."""


def _invalid(name: object, why: str) -> Permanent:
    return Permanent(f"step {name!r:.100}: {why}", code="invalid_step")


def _written(name: str, step: dict[str, Any]) -> dict[str, Any]:
    return cast(dict[str, Any], from_json(strict_json(step, f"step {name!r}", invalid="invalid_step", too_large="steps_too_large")))


def _is_on_a_loop() -> bool:
    with suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False


def _reader_for(function: Callable[..., Any]) -> TypeAdapter[Any]:
    """A function whose hints pydantic cannot read gives plain JSON, as one without hints does."""
    with suppress(NameError, TypeError, RuntimeError):
        return _adapter(get_type_hints(function).get("return", Any))
    return _adapter(Any)


@lru_cache(maxsize=1000)
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)


def _not_negative(duration: Duration) -> str:
    text = duration_text(duration)
    return "0s" if text.startswith("-") else text


def _signal_step(signal: str, timeout: Duration | None) -> dict[str, object]:
    return {"signal": signal} if timeout is None else {"signal": signal, "timeout": _not_negative(timeout)}


def _payload_of(signal: str, value: dict[str, Any]) -> Any:
    if value.get("timed_out"):
        raise SignalTimeout(f"the signal {signal!r} did not come in time", code="signal_timeout")
    return value["payload"]


def _requests_of(requests: Iterable[Request]) -> list[dict[str, Any]]:
    return [request_of(request["kind"], request["input"], request) for request in requests]


def _result_of(ended: dict[str, Any]) -> Any:
    child = Child.model_validate(ended)
    if child.state != "done":
        raise ChildFailed(child)
    return child.result
