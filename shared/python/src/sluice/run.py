"""A task's view of its attempt."""

import math
from abc import abstractmethod
from typing import IO

from sluice.errors import Permanent
from sluice.http import Content, in_thread, opened
from sluice.models import File
from sluice.steps import Steps


class Run(Steps):
    """A task gets one if its first parameter has this type."""

    def __init__(self, id: str, tenant: str, attempt: int, traceparent: str | None = None) -> None:
        super().__init__()
        self.id = id
        """The job's, the same in every attempt: pass it on as an idempotency key."""
        self.tenant = tenant
        self.attempt = attempt
        """Counts from 1, and afresh after each step."""
        self.traceparent = traceparent
        """The W3C trace context for the task's own spans and calls, if the job has one."""

    def progress(self, share: float) -> None:
        """Reports the share done, from 0 to 1. It does not block."""
        if not math.isnan(share):
            self._progress(min(max(float(share), 0.0), 1.0))

    def delta(self, text: str) -> None:
        """Sends text to the readers of the job's events. It does not block."""
        if text:
            self._delta(text.encode(errors="replace").decode())

    def open(self, source: str, max_bytes: float = math.inf) -> IO[bytes]:
        """Gives a copy of an upload or a store's object that the input names, or of the file of this job, a parent or a child.

        Its name is a path. Close it, and it is gone. Fetch any other URL yourself, and mind that a caller chose it.
        """
        return self._open(source, max_bytes)

    def save(self, content: Content, content_type: str = "application/octet-stream") -> File:
        """Stores the job's one file, in place of any earlier one."""
        with opened(content) as (file, size):
            self._save(file, size, content_type)
        return File(url=f"sluice://jobs/{self.id}", content_type=content_type, bytes=size)

    async def open_async(self, source: str, max_bytes: float = math.inf) -> IO[bytes]:
        return await in_thread(lambda: self.open(source, max_bytes))

    async def save_async(self, content: Content, content_type: str = "application/octet-stream") -> File:
        return await in_thread(lambda: self.save(content, content_type))

    @staticmethod
    def _check_size(size: int, max_bytes: float) -> None:
        if size > max_bytes:
            raise Permanent(f"the source is over the limit of {max_bytes:.0f} bytes", code="source_too_large")

    @abstractmethod
    def _progress(self, share: float) -> None: ...

    @abstractmethod
    def _delta(self, text: str) -> None: ...

    @abstractmethod
    def _open(self, source: str, max_bytes: float) -> IO[bytes]: ...

    @abstractmethod
    def _save(self, file: IO[bytes], size: int, content_type: str) -> None: ...
