"""Submit jobs to a Sluice, and run Python functions as its workers."""

from sluice.app import Sluice
from sluice.client import JobHandle
from sluice.errors import (
    ApiError,
    Busy,
    ChildFailed,
    Conflict,
    Forbidden,
    Invalid,
    JobFailed,
    NotFound,
    OutcomeUnknown,
    Permanent,
    Retry,
    SignalTimeout,
    SluiceError,
    Snooze,
    Stopped,
    Unauthorized,
    Unavailable,
)
from sluice.models import Child, Event, File, Job, Options, Request, SaveTo
from sluice.run import Run
from sluice.task import Task

__all__ = [
    "ApiError",
    "Busy",
    "Child",
    "ChildFailed",
    "Conflict",
    "Event",
    "File",
    "Forbidden",
    "Invalid",
    "Job",
    "JobFailed",
    "JobHandle",
    "NotFound",
    "Options",
    "OutcomeUnknown",
    "Permanent",
    "Request",
    "Retry",
    "Run",
    "SaveTo",
    "SignalTimeout",
    "Sluice",
    "SluiceError",
    "Snooze",
    "Stopped",
    "Task",
    "Unauthorized",
    "Unavailable",
]
