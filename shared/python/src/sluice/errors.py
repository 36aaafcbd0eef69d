"""What calls raise, and what a task raises to steer its job."""

from sluice.models import Child, Duration, Job


class SluiceError(Exception):
    """Any error of a call."""


class ApiError(SluiceError):
    """A request that did not succeed. status is 0 if no answer came."""

    def __init__(self, detail: str, status: int = 0, field: str = "", code: str = "", retry_after: float = 0) -> None:
        super().__init__(detail)
        self.status, self.field, self.code, self.retry_after = status, field, code, retry_after


class Invalid(ApiError):
    """The request is malformed, too large or not valid."""


class Unauthorized(ApiError):
    """The key is missing or wrong."""


class Forbidden(ApiError):
    """The key may not do that."""


class NotFound(ApiError):
    """It does not exist, or has expired."""


class Conflict(ApiError):
    """It conflicts with a job's state or an earlier request."""


class Busy(ApiError):
    """A backlog, a quota or a throttle is at its limit."""


class Unavailable(ApiError):
    """A 5xx, or no answer. The request may have taken effect."""


class JobFailed(SluiceError):
    """The job has failed or been cancelled, so it has no result."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job
        self.code = job.error.code if job.error else job.state

    def __str__(self) -> str:
        return f"job {self.job.id} is {self.job.state}: {self.job.error.message if self.job.error else self.code}"


class Retry(Exception):
    """Spends an attempt, as any exception does, but chooses the error's code or the wait."""

    def __init__(self, message: str = "", *, code: str = "error", after: Duration | None = None) -> None:
        super().__init__(message)
        self.code, self.after = code, after


class Permanent(Exception):
    """Fails the job now."""

    def __init__(self, message: str = "", *, code: str = "error") -> None:
        super().__init__(message)
        self.code = code


class ChildFailed(Permanent):
    """A job that a step called has failed or been cancelled. Unless it is caught, it fails the caller."""

    def __init__(self, child: Child) -> None:
        code, message = (child.error.code, child.error.message) if child.error else ("", "")
        # These keep their code, since the caller needs the same remedy as its child.
        own_code = code if code in ("outcome_unknown", "over_budget") else "child_failed"
        super().__init__(f"child {child.id} is {child.state} with {code}: {message}", code=own_code)
        self.child = child


class SignalTimeout(Permanent, TimeoutError):
    """A wait for a signal has run out. Unless it is caught, it fails the job."""


class Snooze(Exception):
    """Runs the job again after a wait, and spends no attempt."""

    def __init__(self, after: Duration) -> None:
        super().__init__(after)
        self.after = after


class OutcomeUnknown(Exception):
    """The side effect may or may not have happened, so the job's if_lost decides."""


class Stopped(BaseException):
    """Ends a task that is suspended, or a plain one that is cancelled, out of time or shut down. `except Exception` lets it pass."""
