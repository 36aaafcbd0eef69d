"""Submit jobs to a Sluice, and run Python functions as its workers."""

from sluice.app import Sluice
from sluice.client import JobHandle
from sluice.errors import (
    ApiError,
    Busy,
    Conflict,
    Forbidden,
    Invalid,
    JobFailed,
    NotFound,
    OutcomeUnknown,
    Permanent,
    Retry,
    SluiceError,
    Snooze,
    Stopped,
    Unauthorized,
    Unavailable,
)
from sluice.models import Event, File, Job, Options
from sluice.run import Run
from sluice.task import Task

__all__ = [
    "ApiError",
    "Busy",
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
    "Retry",
    "Run",
    "Sluice",
    "SluiceError",
    "Snooze",
    "Stopped",
    "Task",
    "Unauthorized",
    "Unavailable",
]
