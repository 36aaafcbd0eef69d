"""What the supervisor and its runners have in common."""

import logging
import queue
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from sluice.http import to_json

log = logging.getLogger("sluice.worker")


def log_to_stderr() -> None:
    """Does nothing where the app has set logging up."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("httpx").setLevel(logging.WARNING)  # Its lines would hold signed links.


@dataclass(frozen=True)
class Settings:
    app: str
    concurrency: int
    processes: int
    kinds: list[str]
    name: str
    drain: float
    wait: float


class Outcome(NamedTuple):
    code: str
    """The error's, or done."""
    member: bytes
    """The result or the error, as a member of a JSON object."""


SUSPENDED = Outcome("suspended", b"")
"""A step has ended the lease, so there is nothing to send."""


def success(result: bytes) -> Outcome:
    return Outcome("done", b'"result":' + result)


def failure(code: str, message: str, **steering: object) -> Outcome:
    text = message[:1000].encode(errors="replace").decode()
    return Outcome(code, b'"error":' + to_json({"code": code, "message": text, **steering}))


Message = tuple[Any, ...]
"""A verb and its arguments.

To a runner: ("run", job), ("stop", lease), ("flushed", lease), ("drain",) and ("exit",).
From one: ("ready", url, key, declarations), ("progress", lease, share), ("delta", lease, text), ("flush", lease)
and ("end", lease, outcome).
"""


class Channel:
    """One end of the line between two processes. Sending never blocks, and what piles up goes at once."""

    def __init__(self, handle: int) -> None:
        self._connection = Connection(handle)
        self._unsent: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        threading.Thread(target=self._write, daemon=True).start()

    def send(self, *message: object) -> None:
        self._unsent.put(message)

    def close(self) -> None:
        self._unsent.put(None)

    def _write(self) -> None:
        while True:
            messages = [self._unsent.get()]
            while not self._unsent.empty():
                messages.append(self._unsent.get())
            if None in messages:
                return
            try:
                self._connection.send(messages)
            except OSError:
                return

    def receive(self) -> Iterator[list[Message]]:
        """Yields until the other process has ended."""
        while True:
            try:
                yield self._connection.recv()
            except (EOFError, OSError):
                return
