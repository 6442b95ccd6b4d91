"""Watching the host's processes, and waiting for them."""

import subprocess
import time
from pathlib import Path


def eventually(condition, seconds=20):
    """The condition's first true value. The test fails if none comes."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def running(marker):
    """The pids of the processes that have the marker in their command line."""
    return _pgrep("-f", marker)


def children(pid):
    return _pgrep("-P", str(pid))


def _pgrep(*words):
    return [int(pid) for pid in subprocess.run(["pgrep", *words], capture_output=True, check=False).stdout.split()]


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def alive(pid):
    try:
        return not status_of(pid)["State"].startswith("Z")
    except FileNotFoundError, ProcessLookupError:
        return False
