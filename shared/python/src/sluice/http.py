"""Requests to the API, and to the signed links that it gives."""

import asyncio
import concurrent.futures
import contextvars
import io
import json
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NoReturn, TypeVar

import httpx
import pydantic_core

from sluice.errors import ApiError, Busy, Conflict, Forbidden, Invalid, NotFound, Permanent, Unauthorized, Unavailable

T = TypeVar("T")

Content = bytes | os.PathLike[str] | IO[bytes]
"""A file's bytes, its path, or the file itself, which is read from its start."""

CALL_TIMEOUT = 40
"""Outlasts a wait of 25 s, and API Gateway's own limit."""

_REFUSALS: dict[int, type[ApiError]] = {401: Unauthorized, 403: Forbidden, 404: NotFound, 409: Conflict, 429: Busy}
_CHUNK_BYTES = 1 << 20
_MAX_VALUE_BYTES = (4 << 20) - 4096
"""Leaves a request of 4 MiB room for the lease."""


def to_json(value: object) -> bytes:
    """Writes NaN as it is, for the API to refuse. The default would quietly make it null."""
    return pydantic_core.to_json(value, inf_nan_mode="constants")


def strict_json(value: object, what: str, invalid: str, too_large: str) -> bytes:
    """Is for what a task gives. It fails the job, with one of two codes, for what the API would refuse."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"JSON has no {constant}")

    try:
        text = to_json(value)
        if b"NaN" in text or b"Infinity" in text:
            json.loads(text, parse_constant=refuse)
    except ValueError as error:
        raise Permanent(f"{what} is not JSON: {error}", code=invalid) from None
    if len(text) > _MAX_VALUE_BYTES:
        raise Permanent(f"{what} is over 4 MiB: keep large data in files", code=too_large)
    return text


def from_json(text: bytes) -> Any:
    """Python refuses a very long whole number, which would lose every job of its claim."""
    return json.loads(text, parse_int=lambda digits: int(digits) if len(digits) < 4000 else float(digits))


def _refusal(response: httpx.Response, only_sluice_refuses: bool) -> ApiError:
    status, wait = response.status_code, response.headers.get("retry-after", "")
    response.read()
    # A gateway's or a bucket's answer is not one.
    problem = response.json() if response.headers.get("content-type") == "application/problem+json" else {}
    passing = status >= 500 or only_sluice_refuses and not problem and status != 413
    error = Unavailable if passing else _REFUSALS.get(status, Invalid)
    detail = problem.get("detail", f"{response.url.host} answered {status} {response.reason_phrase}")
    return error(detail, status, problem.get("field", ""), problem.get("code", ""), float(wait) if wait.isdigit() else 0)


@contextmanager
def opened(content: Content) -> Iterator[tuple[IO[bytes], int]]:
    """Gives content as a file, with its size."""
    if isinstance(content, str):
        raise TypeError("give bytes, a pathlib.Path or a binary file: a str could be either text or a path")
    if isinstance(content, os.PathLike):
        with open(content, "rb") as file:
            yield file, file.seek(0, os.SEEK_END)
    else:
        given = io.BytesIO(content) if isinstance(content, bytes) else content
        yield given, given.seek(0, os.SEEK_END)


class Api:
    """One Sluice. It is safe across threads, and across a fork."""

    def __init__(self, url: str, key: str, patience: float, only_sluice_refuses: bool = False) -> None:
        """only_sluice_refuses takes another's 4xx for an outage, as a worker must: a proxy may answer 404 while the API restarts."""
        if not url.startswith(("http://", "https://")):
            raise ValueError(f"the API's address must begin with http:// or https://, and is {url!r}")
        if not (key.isascii() and key.isprintable()):
            raise ValueError("the key has a character that no key has")
        self.url, self.key, self.patience = url.rstrip("/"), key, patience
        self._only_sluice_refuses = only_sluice_refuses
        self._pools: dict[int, httpx.Client] = {}

    @contextmanager
    def _send(self, method: str, url: str, timeout: float, **request: Any) -> Iterator[httpx.Response]:
        # A forked process must not touch its parent's sockets or locks.
        if (pool := self._pools.get(os.getpid())) is None:
            pool = self._pools[os.getpid()] = httpx.Client(limits=httpx.Limits(max_connections=None))
        try:
            with pool.stream(method, url, timeout=timeout, **request) as response:
                if not response.is_success:
                    raise _refusal(response, self._only_sluice_refuses)
                yield response
        except httpx.TransportError as error:
            raise Unavailable(f"no answer from {httpx.URL(url).host}: {str(error) or type(error).__name__}") from None

    @contextmanager
    def stream(
        self, method: str, path: str, body: bytes | None = None, headers: dict[str, str] | None = None, timeout: float = CALL_TIMEOUT
    ) -> Iterator[httpx.Response]:
        headers = {"content-type": "application/json", **(headers or {})}
        if self.key:
            headers["authorization"] = f"Bearer {self.key}"
        with self._send(method, self.url + path, timeout, content=body, headers=headers) as response:
            yield response

    def once(
        self, method: str, path: str, body: bytes | None = None, headers: dict[str, str] | None = None, timeout: float = CALL_TIMEOUT
    ) -> bytes:
        with self.stream(method, path, body, headers, timeout) as response:
            return response.read()

    def call(self, method: str, path: str, value: object = None) -> bytes:
        """Makes a request that is safe to repeat."""
        body = None if value is None else to_json(value)
        return self.insist(lambda: self.once(method, path, body))

    def pauses(self) -> Callable[[ApiError], None]:
        """Gives a function that waits after each failure in a row, and raises the one at which patience runs out."""
        give_up, backoff = time.monotonic() + self.patience, 0.1

        def pause(error: ApiError) -> None:
            nonlocal backoff
            backoff = min(2 * backoff, 5)
            wait = max(backoff * random.uniform(0.75, 1), error.retry_after)
            if time.monotonic() + wait > give_up:
                raise error
            time.sleep(wait)

        return pause

    def insist(self, request: Callable[[], T]) -> T:
        pause = self.pauses()
        while True:
            try:
                return request()
            except (Unavailable, Busy) as error:
                pause(error)

    def put(self, link: str, file: IO[bytes], size: int, content_type: str) -> None:
        """Sends a file to a signed link. That may lead to a bucket, so it gets no key."""

        def send() -> None:
            file.seek(0)
            chunks, headers = iter(lambda: file.read(_CHUNK_BYTES), b""), {"content-length": str(size), "content-type": content_type}
            with self._send("PUT", link, CALL_TIMEOUT, content=chunks, headers=headers):
                pass

        self.insist(send)

    def download(self, link: str, into: IO[bytes]) -> None:
        """Reads a signed link, and leaves the file at its start."""

        def fetch() -> None:
            into.seek(0)
            with self._send("GET", link, CALL_TIMEOUT) as response:
                into.writelines(response.iter_bytes())
            into.truncate()
            into.seek(0)

        self.insist(fetch)


async def in_thread(blocking: Callable[[], T]) -> T:
    """Is asyncio.to_thread with a thread of its own: the default pool may be full, and would hold up an exit."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(blocking())
            except BaseException as error:  # noqa: BLE001 (the awaiting caller gets it)
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(future)
