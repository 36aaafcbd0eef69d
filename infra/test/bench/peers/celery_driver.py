"""Celery's driver, and the module that its worker loads. See ../driver.go for the commands."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from celery import Celery
from redis import Redis

if __name__ == "__main__":
    os.environ["BENCH_REDIS_URL"] = sys.argv[1]
REDIS_URL: str = os.environ["BENCH_REDIS_URL"]

app = Celery(broker=REDIS_URL, backend=REDIS_URL)
app.conf.task_acks_late = True
app.conf.task_reject_on_worker_lost = True


@app.task(name="noop")
def noop(_payload: dict[str, str]) -> float:
    return time.monotonic()


class Driver:
    def __init__(self, text: str) -> None:
        self.payload: dict[str, str] = {"text": text}
        self.redis: Redis = Redis.from_url(REDIS_URL)
        self.worker: subprocess.Popen[bytes] | None = None

    def enqueue(self, count: int) -> list[float]:
        began = time.monotonic()
        for _ in range(count):
            noop.delay(self.payload)
        return [(time.monotonic() - began) * 1000]

    def drain(self, count: int) -> list[float]:
        quiet = ["--without-gossip", "--without-mingle"]
        self.worker = subprocess.Popen(
            [sys.executable, "-m", "celery", "--app=celery_driver", "--quiet", "worker", "--concurrency=4", *quiet],
            cwd=Path(__file__).parent,
            stdout=subprocess.DEVNULL,
        )
        # The worker takes seconds to start, so the clock starts with its first job.
        while self.redis.llen("celery") == count:
            self.pause()
        began = time.monotonic()
        while self.redis.exists("celery", "unacked"):
            self.pause()
        return [(time.monotonic() - began) * 1000]

    def pause(self) -> None:
        if self.worker is None or self.worker.poll() is not None:
            raise RuntimeError("the Celery worker has ended")
        time.sleep(0.01)

    def pickup(self, count: int) -> list[float]:
        times: list[float] = []
        for _ in range(count):
            self.pause()
            began = time.monotonic()
            times.append((noop.delay(self.payload).get(timeout=60) - began) * 1000)
        return times


def main() -> None:
    driver = Driver(sys.argv[2])
    print("[]", flush=True)
    try:
        for line in sys.stdin:
            name, count = line.split()
            print(json.dumps(getattr(driver, name)(int(count))), flush=True)
    finally:
        if driver.worker is not None:
            driver.worker.terminate()
            driver.worker.wait()


if __name__ == "__main__":
    main()
