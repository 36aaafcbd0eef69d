"""python -m sluice worker myapp:app"""

import argparse
import os
import secrets
import socket
import sys

from sluice.models import seconds_in
from sluice.worker.messages import Settings, log_to_stderr
from sluice.worker.supervisor import Supervisor


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 1000:
        raise argparse.ArgumentTypeError("must be a whole number from 1 to 1000")
    return int(text)


def _duration(text: str) -> float:
    try:
        return seconds_in(text.strip())
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m sluice")
    worker = parser.add_subparsers(required=True, metavar="worker").add_parser(
        "worker", help="run an app's tasks", description="Runs an app's tasks until Ctrl-C or SIGTERM. It reads SLUICE_URL and SLUICE_KEY."
    )
    add = worker.add_argument
    add("app", help="the module and its Sluice, as in myapp:app")
    add("-c", "--concurrency", type=_count, default=4, help="how many tasks each process runs at a time (4)")
    add("--processes", type=_count, default=1, help="how many processes run tasks (1)")
    add("--kinds", type=lambda text: text.replace(",", " ").split(), default=[], help="the only tasks to run, apart by commas")
    add("--name", default=f"{socket.gethostname()[:40]}-{secrets.token_hex(3)}", help="what the jobs' attempts show")
    add("--drain", type=_duration, default=os.environ.get("SLUICE_DRAIN") or "25s", help="how long tasks may go on after SIGTERM (25s)")
    add("--wait", type=_duration, default="20s", help="how long one claim waits: less than a proxy lets a request be silent (20s)")
    log_to_stderr()
    return Supervisor(Settings(**vars(parser.parse_args()))).run()


if __name__ == "__main__":
    sys.exit(main())
