"""The attempts that a worker holds the leases of."""

import time
from dataclasses import dataclass, field
from typing import Any

from sluice.models import seconds_in
from sluice.worker.messages import Outcome

_MAX_STREAMED = 8 << 20
"""Sluice keeps no more of one attempt's text."""


@dataclass(eq=False)
class Attempt:
    job: dict[str, Any]
    began: float = field(default_factory=time.monotonic)
    outcome: Outcome | None = None
    halted_as: Outcome | None = None
    """What it ends as, now that it has been told to stop, unless it succeeds after all."""
    halted_at: float = 0
    progress: float | None = None
    unsent_text: list[str] = field(default_factory=list)
    streamed: int = 0
    delta: str = ""
    """Stays the same, under its number, until a heartbeat has got it through."""
    delta_number: int = 0
    flushing: bool = False
    """Its task waits until its text and progress have been sent."""

    def __post_init__(self) -> None:
        self.lease: str = self.job["lease"]
        self.ends = self.began + seconds_in(self.job["timeout"])

    def add_text(self, text: str) -> None:
        self.streamed += len(text)
        if self.streamed <= _MAX_STREAMED:
            self.unsent_text.append(text)

    def has_text(self) -> bool:
        return bool(self.delta or self.unsent_text)

    def has_news(self) -> bool:
        return self.has_text() or self.progress is not None

    def beat(self, most_text: int) -> dict[str, Any]:
        """Gives its part of the next heartbeat."""
        beat: dict[str, Any] = {"lease": self.lease}
        if not self.delta and self.unsent_text:
            text = "".join(self.unsent_text)
            self.delta, self.delta_number = text[:most_text], self.delta_number + 1
            self.unsent_text = [text[most_text:]] if len(text) > most_text else []
        if self.delta:
            beat["delta"], beat["delta_number"] = self.delta, self.delta_number
        if self.progress is not None:
            beat["progress"] = self.progress
        return beat
