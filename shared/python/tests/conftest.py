"""Each test gets a real Sluice on a real Redis, and starts real workers."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
import sluice
from gateway import Gateway

TESTS = Path(__file__).parent
ROOT = TESTS.parents[2]
ADMIN_KEY = "the-admin-key-of-a-test-on-loopback"
LEASE = 1
REMOTE_LEASE = 4 * LEASE
PATIENCE = 120


def eventually(holds):
    give_up = time.monotonic() + PATIENCE
    while not (value := holds()):
        assert time.monotonic() < give_up, "gave up waiting"
        time.sleep(0.02)
    return value


def codes(job):
    return [attempt.error.code if attempt.error else "ok" for attempt in job.attempts]


def environment(**more):
    kept = {name: value for name, value in os.environ.items() if not re.match(r"(?i)SLUICE_|REDIS_|LLM_|AWS_|.*_PROXY", name)}
    return kept | {"AWS_EC2_METADATA_DISABLED": "true", "PYTHONPATH": f"{TESTS.parent / 'src'}:{TESTS}"} | more


class Process:
    def __init__(self, command, log, cwd=None, **env):
        self._log = log
        with open(log, "w") as output:
            self.popen = subprocess.Popen(command, env=environment(**env), stdout=output, stderr=output, cwd=cwd)

    @property
    def log(self):
        return self._log.read_text()

    def said(self, pattern):
        def found():
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not ended, self.log
            return match

        return eventually(found)

    def signal(self, number):
        self.popen.send_signal(number)

    def wait(self):
        return self.popen.wait(PATIENCE)


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    if built := os.environ.get("BUILT_SLUICE"):
        return built
    built = tmp_path_factory.mktemp("bin") / "sluice"
    subprocess.run(["go", "build", "-o", built, "./infra/sluice"], cwd=ROOT, check=True)
    return built


@pytest.fixture
def start(tmp_path):
    """Starts a process, which ends with the test."""
    started = []

    def start(*command, **more):
        started.append(Process(command, tmp_path / f"{len(started)}.log", **more))
        return started[-1]

    yield start
    for process in reversed(started):
        process.signal(signal.SIGKILL)
        process.wait()
        print(process.popen.args, process.log[-3000:])


class System:
    def __init__(self, start, program, folder):
        self._start, self.folder = start, folder
        with socket.socket() as reserved:  # Bound but not listening, it keeps the port from all but Redis.
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", 0))
            port = str(reserved.getsockname()[1])
            start("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", cwd=folder).said("(?i)ready to accept")
        self.server = start(
            *(program, "serve"),
            REDIS_URL=f"redis://127.0.0.1:{port}",
            SLUICE_ADDR="127.0.0.1:0",
            SLUICE_ACCEPT_LOSS="true",
            SLUICE_ADMIN_KEY=ADMIN_KEY,
            SLUICE_DATA=str(folder / "data"),
            SLUICE_LEASE=f"{LEASE}s",
        )
        self.url = self.server.said(r"listening on (http://[\d.:]+)")[1]
        self.client = sluice.Sluice(self.url, ADMIN_KEY)
        self.admin = httpx.Client(base_url=self.url, headers={"authorization": f"Bearer {ADMIN_KEY}"}, trust_env=False)

    def key(self, **fields):
        return self.admin.post("/v1/keys", json=fields).raise_for_status().json()["key"]

    def python(self, *arguments, url=None, key=ADMIN_KEY, **env):
        return self._start(sys.executable, *arguments, cwd=self.folder, SLUICE_URL=url or self.url, SLUICE_KEY=key, **env)

    def worker(self, *options, app="tasks:app", **where):
        worker = self.python("-m", "sluice", "worker", app, *options, **where)
        worker.said("working as")
        return worker

    def submit(self, task, options=None, **input):
        return self.client.submit(f"test.{task}", input, **options or {})

    def runs(self, handle):
        """Gives the processes in which a job's task has begun."""
        path = self.folder / handle.id
        return [int(line) for line in path.read_text().split()] if path.exists() else []

    def began(self, handle):
        return eventually(lambda: self.runs(handle))[0]

    def open_gate(self):
        (self.folder / "gate").touch()


@pytest.fixture
def system(start, program, tmp_path):
    return System(start, program, tmp_path)


@pytest.fixture
def gateway(system):
    with Gateway(system.url) as gateway:
        yield gateway
