"""The worker's calls to the API: claims, heartbeats and finishes. Each goes on trying through an outage."""

import random
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any

from sluice.errors import ApiError, Busy, Invalid, Unavailable
from sluice.http import Api, from_json, to_json
from sluice.models import duration_text, seconds_in
from sluice.task import kind_path
from sluice.worker.attempts import Attempt
from sluice.worker.messages import SUSPENDED, Outcome, Settings, failure, log

_JOBS_IN_CALL = 1000
_BYTES_IN_FINISH = 1 << 20
_TEXT_IN_HEARTBEAT = 256 << 10
_REPORT_EVERY = 0.2
"""Gathers progress and text, since each call to a deployed API is billed."""
_REPLY_TIME = 10


def _log_end(attempt: Attempt, said: str) -> None:
    log.info("job %s (%s): %s after %.3f s", attempt.job["id"], attempt.job["kind"], said, time.monotonic() - attempt.began)


class Leases:
    """Every method but the loops and the calls that they make wants the lock held."""

    def __init__(self, api: Api, settings: Settings, lock: threading.RLock, on_lost: Callable[[Attempt], None]) -> None:
        self.held: dict[str, Attempt] = {}
        """Each attempt from its first heartbeat until its outcome is stored."""
        self._api, self._settings, self._lock, self._on_lost = api, settings, lock, on_lost
        self._every = 5.0
        self._news, self._outcomes = threading.Event(), threading.Event()
        self._claim_key = ""
        self._away = False

    def _send(self, method: str, path: str, body: bytes, timeout: float, headers: dict[str, str] | None = None) -> Any:
        """Gives None after a pause, if the API is away."""
        try:
            reply = from_json(self._api.once(method, path, body, headers, timeout))
        except (Unavailable, Busy, ValueError) as error:
            if not self._away:
                log.warning("cannot reach Sluice, and will keep trying: %s", error)
            self._away = True
            time.sleep(min(1, self._every / 5) * random.uniform(0.5, 1))
            return None
        if self._away:
            log.info("reached Sluice again")
        self._away = False
        return reply

    def declare(self, declarations: dict[str, Any]) -> None:
        for name, declaration in declarations.items():
            try:
                while self._send("PUT", kind_path(name), to_json(declaration), _REPLY_TIME) is None:
                    pass
            except ApiError as refusal:
                raise ApiError(f"cannot declare the task {name}: {refusal}") from None

    def claim(self, kinds: list[str], most: int, wait: float) -> list[dict[str, Any]]:
        """Keeps its key until it has an answer, so that the jobs of a lost reply come with the next."""
        key = self._claim_key = self._claim_key or secrets.token_urlsafe()
        asked, body = time.monotonic(), {"kinds": kinds, "max": most, "wait": duration_text(wait), "worker": self._settings.name}
        reply = self._send("POST", "/v1/worker/claim", to_json(body), wait + _REPLY_TIME, {"idempotency-key": key})
        if reply is None:
            return []
        self._claim_key = ""
        if not reply["jobs"] and wait:
            time.sleep(max(asked + 1 - time.monotonic(), 0))  # The API may have no room for a wait.
        return list(reply["jobs"])

    def close_claim(self, kinds: list[str]) -> list[dict[str, Any]]:
        """Ends a claim that still waits, and gives what that has got. API Gateway would not notice a hang-up."""
        return self.claim(kinds, 1, 0) if self._claim_key else []

    def start(self, jobs: list[dict[str, Any]]) -> list[Attempt] | None:
        """Sends the first heartbeat, and gives the attempts that may run.

        It gives None if no answer comes soon: one of those tries may have started their timeouts.
        """
        self._every = seconds_in(jobs[0]["heartbeat_every"])
        give_up = time.monotonic() + self._every
        while (stop := self._heartbeat([{"lease": job["lease"]} for job in jobs])) is None:
            if time.monotonic() > give_up:
                return None
        return [Attempt(job) for job in jobs if job["lease"] not in stop]

    def hold(self, attempt: Attempt) -> None:
        if not self.held:
            self._news.set()
        self.held[attempt.lease] = attempt

    def note_news(self) -> None:
        self._news.set()

    def end(self, attempt: Attempt, outcome: Outcome) -> None:
        attempt.outcome = attempt.outcome or outcome
        if attempt.outcome == SUSPENDED:
            self.held.pop(attempt.lease, None)
            _log_end(attempt, outcome.code)
        self._outcomes.set()

    def _heartbeat(self, beats: list[dict[str, Any]]) -> set[str] | None:
        reply = self._send("POST", "/v1/worker/heartbeat", to_json({"jobs": beats}), min(max(self._every, 2), _REPLY_TIME))
        return None if reply is None else set(reply["stop"])

    def keep_beating(self) -> None:
        beaten = 0.0
        while True:
            self._news.wait(max(beaten + self._every - time.monotonic(), 0))
            self._news.clear()
            with self._lock:
                now = time.monotonic()
                # Sluice would end one that is out of time, and its outcome is on its way.
                live = [attempt for attempt in self.held.values() if attempt.ends > now]
                due = now >= beaten + self._every
                attempts = live if due else [attempt for attempt in live if attempt.has_news()]
                most_text = _TEXT_IN_HEARTBEAT // max(sum(attempt.has_text() for attempt in attempts), 1)
                beats = [attempt.beat(most_text) for attempt in attempts]
            parts = [slice(first, first + _JOBS_IN_CALL) for first in range(0, len(beats), _JOBS_IN_CALL)]
            if not all(self._beat(attempts[part], beats[part]) for part in parts):
                self._news.set()
                continue
            beaten = now if due else beaten
            time.sleep(min(_REPORT_EVERY, self._every / 2))

    def _beat(self, attempts: list[Attempt], beats: list[dict[str, Any]]) -> bool:
        if (stop := self._heartbeat(beats)) is None:
            return False
        with self._lock:
            for attempt, beat in zip(attempts, beats):
                attempt.delta = ""
                if attempt.progress == beat.get("progress"):
                    attempt.progress = None
                if attempt.lease in stop:
                    self.held.pop(attempt.lease, None)
                    self._on_lost(attempt)
                elif attempt.has_text():
                    self._news.set()
        self._outcomes.set()
        return True

    def keep_finishing(self) -> None:
        while True:
            self._outcomes.wait(1)
            self._outcomes.clear()
            while ended := self._next_outcomes():
                self._finish(ended)

    def _next_outcomes(self) -> list[tuple[Attempt, Outcome]]:
        """Leaves out those whose last text has yet to be sent."""
        ended: list[tuple[Attempt, Outcome]] = []
        room, now = _BYTES_IN_FINISH, time.monotonic()
        with self._lock:
            for attempt in self.held.values():
                if attempt.outcome and not (attempt.has_text() and attempt.ends > now):
                    room -= len(attempt.outcome.member) + len(attempt.lease)
                    if ended and (room < 0 or len(ended) == _JOBS_IN_CALL):
                        break
                    ended.append((attempt, attempt.outcome))
        return ended

    def _finish(self, ended: list[tuple[Attempt, Outcome]]) -> None:
        items = b",".join(b'{"lease":"%s",%s}' % (attempt.lease.encode(), outcome.member) for attempt, outcome in ended)
        try:
            reply = self._send("POST", "/v1/worker/finish", b'{"jobs":[%s]}' % items, 3 * _REPLY_TIME)
        except Invalid as refusal:
            if len(ended) > 1:  # One of them is at fault.
                for one in ended:
                    self._finish([one])
            elif ended[0][1].code == "invalid_result":
                raise
            else:
                ended[0][0].outcome = failure("invalid_result", f"Sluice refused the task's outcome: {refusal}", permanent=True)
            return
        if reply is None:
            return
        with self._lock:
            for attempt, _ in ended:
                self.held.pop(attempt.lease, None)
        for attempt, outcome in ended:
            _log_end(attempt, "came too late" if attempt.lease in reply["stale"] else outcome.code)
