"""What the API takes and gives. A field that a later release adds is kept as an attribute."""

import re
from datetime import datetime, timedelta
from typing import Any, Literal, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict

Duration = str | float | timedelta
"""Text such as "90s" or "2h", or seconds."""

State = Literal["queued", "running", "done", "failed", "cancelled"]
FINAL_STATES = ("done", "failed", "cancelled")


_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "µs": 1e-6, "ns": 1e-9}
_PART = r"(\d+(?:\.\d+)?)(h|ms|m|s|µs|ns)"


def seconds_in(duration: str) -> float:
    if not re.fullmatch(f"({_PART})+", duration):
        raise ValueError(f'{duration!r} is not a duration: write it like "90s", "15m" or "2h"')
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, duration))


def duration_text(duration: Duration) -> str:
    if isinstance(duration, str):
        return duration
    return f"{duration.total_seconds() if isinstance(duration, timedelta) else duration:.3f}s"


class SaveTo(TypedDict):
    """A place in one of the configured stores, for a job's file."""

    store: str
    key: str
    cache_control: NotRequired[str]


class Options(TypedDict, total=False):
    """The fields of a job's request beside its kind and input. A duration is text, seconds or a timedelta."""

    queue: str
    tenant: str
    priority: Literal["high", "normal", "low"]
    idempotency_key: str
    order_key: str
    run_at: datetime
    delay: Duration
    deadline: Duration
    timeout: Duration
    max_attempts: int
    if_lost: Literal["retry", "fail"]
    keep: Duration
    after: list[str]
    callback_url: str
    save_to: SaveTo
    max_cost_usd: float
    metadata: dict[str, str]


class Request(Options):
    """A child for a step to call. It has its caller's tenant, and takes no idempotency key."""

    kind: str
    input: object


def request_of(kind: str, input: object, options: Options) -> dict[str, Any]:
    """Gives a request as the API takes it."""
    request: dict[str, Any] = {**options, "kind": kind, "input": input}
    for name in ("delay", "deadline", "timeout", "keep"):
        if request.get(name) is not None:
            request[name] = duration_text(request[name])
    return request


class _Reply(BaseModel):
    model_config = ConfigDict(extra="allow")


class Failure(_Reply):
    code: str
    message: str


class Waiting(_Reply):
    reason: str
    until: datetime | None = None
    ahead: int | None = None
    behind: str | None = None
    limit: str | None = None


class _Costed(_Reply):
    cost_usd: float | None = None
    """None where no price is known."""
    wasted_usd: float | None = None
    unpriced_requests: int = 0


class Attempt(_Costed):
    started_at: datetime
    finished_at: datetime | None = None
    request_id: str | None = None
    provider_request_id: str | None = None
    estimated: bool = False
    error: Failure | None = None


class Step(_Reply):
    name: str
    type: str
    started_at: datetime
    finished_at: datetime | None = None
    until: datetime | None = None
    signal: str | None = None
    children: list[str] = []


class Child(_Reply):
    """How a job that a step called has ended."""

    id: str
    state: State
    result: Any = None
    error: Failure | None = None


class Job(_Costed):
    id: str
    kind: str
    queue: str
    tenant: str
    state: State
    input: Any = None
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    waiting: Waiting | None = None
    attempts: list[Attempt] = []
    progress: float = 0
    result: Any = None
    error: Failure | None = None
    parent: str | None = None
    steps: list[Step] = []
    metadata: dict[str, str] = {}


class Event(_Reply):
    """One of a job's events. A reset says that the text so far was of an attempt that has been given up."""

    type: str
    """state, delta, progress or reset. It says which of the other fields are set."""
    state: State | None = None
    attempt: int = 0
    waiting: Waiting | None = None
    result: Any = None
    error: Failure | None = None
    text: str = ""
    progress: float = 0


class File(BaseModel):
    """The file that a job made. Return it, or a subclass with more fields, and callers get a signed link as its url."""

    url: str
    content_type: str
    bytes: int
