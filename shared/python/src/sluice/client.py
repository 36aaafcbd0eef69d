"""Submitting jobs, and reading them."""

import json
import math
import mimetypes
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Generic, TypeVar, Unpack
from urllib.parse import quote

from sluice.errors import Busy, JobFailed, Unavailable
from sluice.http import Api, Content, in_thread, opened, to_json
from sluice.models import FINAL_STATES, Duration, Event, Job, Options, duration_text, request_of

R = TypeVar("R")

_LONGEST_WAIT = 25
_LEAST_POLL = 1
"""Spaces the reads when the API has no room for a wait, and answers at once."""


class JobHandle(Generic[R]):
    """A submitted job. Each method that ends in _async is its twin for a coroutine."""

    def __init__(self, api: Api, id: str, read_result: Callable[[Any], R]) -> None:
        self.id = id
        self._api, self._path, self._read_result = api, f"/v1/jobs/{quote(id or '-', safe='')}", read_result

    def __repr__(self) -> str:
        return f"JobHandle({self.id!r})"

    def _job(self, method: str, suffix: str = "") -> Job:
        return Job.model_validate(json.loads(self._api.call(method, self._path + suffix)))

    def read(self) -> Job:
        """Gives the job as it is now."""
        return self._job("GET")

    def cancel(self) -> Job:
        """Stops the job. One that is done or failed raises Conflict."""
        return self._job("POST", "/cancel")

    def signal(self, name: str, payload: object = None, *, idempotency_key: str = "") -> None:
        """Gives the job a payload, for its next wait of that name. One that is final raises Conflict."""
        path, once = f"{self._path}/signals/{quote(name, safe='')}", {"idempotency-key": idempotency_key or secrets.token_urlsafe()}
        self._api.insist(lambda: self._api.once("POST", path, to_json(payload), once))

    def _poll(self, give_up: float) -> Job | None:
        asked = time.monotonic()
        job = self._job("GET", f"?wait={duration_text(min(max(give_up - asked, 0), _LONGEST_WAIT))}")
        if job.state in FINAL_STATES:
            return job
        if time.monotonic() >= give_up:
            raise TimeoutError(f"job {self.id} is still {job.state}" + (f": {job.waiting.reason}" if job.waiting else ""))
        time.sleep(max(min(asked + _LEAST_POLL, give_up) - time.monotonic(), 0))
        return None

    def wait(self, timeout: float = math.inf) -> Job:
        """Gives the job once it is final. After timeout seconds it raises TimeoutError, and the job goes on."""
        give_up = time.monotonic() + timeout
        while not (job := self._poll(give_up)):
            pass
        return job

    def _result_of(self, job: Job) -> R:
        if job.state != "done":
            raise JobFailed(job)
        return self._read_result(job.result)

    def result(self, timeout: float = math.inf) -> R:
        """Waits, and gives the result or raises JobFailed."""
        return self._result_of(self.wait(timeout))

    def follow(self) -> Iterator[Event]:
        """Yields the job's events up to its final state. When a connection ends, the text goes on with no gap and no repeat."""
        last_id, pause = "", self._api.pauses()
        while True:
            heard = False
            try:
                with self._api.stream("GET", self._path + "/events", headers={"last-event-id": last_id}) as response:
                    for last_id, event in _events(response.iter_bytes()):
                        heard = True
                        yield event
                        if event.state in FINAL_STATES:
                            return
                raise Unavailable("the job's events ended early")
            except (Unavailable, Busy) as error:
                pause = self._api.pauses() if heard else pause
                pause(error)

    async def read_async(self) -> Job:
        return await in_thread(self.read)

    async def cancel_async(self) -> Job:
        return await in_thread(self.cancel)

    async def signal_async(self, name: str, payload: object = None, *, idempotency_key: str = "") -> None:
        await in_thread(lambda: self.signal(name, payload, idempotency_key=idempotency_key))

    async def wait_async(self, timeout: float = math.inf) -> Job:
        give_up = time.monotonic() + timeout
        while not (job := await in_thread(lambda: self._poll(give_up))):
            pass
        return job

    async def result_async(self, timeout: float = math.inf) -> R:
        return self._result_of(await self.wait_async(timeout))

    async def follow_async(self) -> AsyncIterator[Event]:
        events = self.follow()
        while event := await in_thread(lambda: next(events, None)):
            yield event


def _events(chunks: Iterator[bytes]) -> Iterator[tuple[str, Event]]:
    """Splits bytes, since text would also be split at the line breaks of Unicode that JSON leaves as they are."""
    unread = bytearray()
    for chunk in chunks:
        unread += chunk
        while (end := unread.find(b"\n\n")) >= 0:
            fields = dict(line.partition(": ")[::2] for line in unread[:end].decode().split("\n"))
            del unread[: end + 2]
            if "data" in fields:
                yield fields["id"], Event(type=fields["event"], **json.loads(fields["data"]))


class Client:
    """Calls a Sluice. A call that is safe to repeat is tried again for `patience` seconds while the API is away or busy."""

    def __init__(self, url: str | None = None, key: str | None = None, *, patience: float = 60) -> None:
        url = url or os.environ.get("SLUICE_URL", "").strip() or "http://127.0.0.1:8000"
        self.api = Api(url, os.environ.get("SLUICE_KEY", "").strip() if key is None else key, patience)

    def submit(self, kind: str, input: object, **options: Unpack[Options]) -> JobHandle[Any]:
        """Queues a job of any kind. Without an idempotency key it gets a random one, so that it is safe to send again."""
        request = request_of(kind, input, options) | {"idempotency_key": options.get("idempotency_key") or secrets.token_urlsafe()}
        return self.job(json.loads(self.api.call("POST", "/v1/jobs", request))["id"])

    def job(self, id: str) -> JobHandle[Any]:
        """Gives the handle of an earlier job, and makes no call."""
        return JobHandle(self.api, id, lambda result: result)

    def upload(self, content: Content, content_type: str = "", *, tenant: str = "", keep: Duration = 0) -> str:
        """Stores a file of up to 5 GiB, and gives the source that names it in a job's input."""
        with opened(content) as (file, size):
            made = json.loads(self.api.call("POST", "/v1/uploads", {"bytes": size, "tenant": tenant, "keep": duration_text(keep)}))
            guess = mimetypes.guess_type(content)[0] if isinstance(content, os.PathLike) else None
            self.api.put(made["upload_url"], file, size, content_type or guess or "application/octet-stream")
        return str(made["source"])

    async def submit_async(self, kind: str, input: object, **options: Unpack[Options]) -> JobHandle[Any]:
        return await in_thread(lambda: self.submit(kind, input, **options))

    async def upload_async(self, content: Content, content_type: str = "", *, tenant: str = "", keep: Duration = 0) -> str:
        return await in_thread(lambda: self.upload(content, content_type, tenant=tenant, keep=keep))
