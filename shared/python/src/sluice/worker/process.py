"""A runner, as its supervisor sees it."""

import contextlib
import os
import signal
import socket
import subprocess
import sys

from sluice.worker.attempts import Attempt
from sluice.worker.messages import Channel, Settings


class RunnerProcess:
    """Make it in the main thread: Linux ends it with the thread that started it."""

    def __init__(self, settings: Settings) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-u", "-m", "sluice.worker.runner", str(theirs.fileno()), settings.app, str(settings.concurrency)]
            # In a session of its own, Ctrl-C does not reach it, and what its tasks start can be ended with it.
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, start_new_session=True)
        self.channel = Channel(ours.detach())
        self.running: dict[str, Attempt] = {}
        self.ready = False
        self.retired = False
        """It has a task that will not stop. It gets no more, and is killed once its others have ended."""

    def ending(self) -> str:
        """Says how it has ended, or nothing while it lives."""
        status = self._process.poll()
        if status is None:
            return ""
        return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"

    def kill(self, grace: float = 0) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.channel.close()
