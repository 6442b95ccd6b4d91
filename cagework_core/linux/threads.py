"""What the kernel says of each thread of this process."""

import contextlib
import os
from typing import NamedTuple


class Thread(NamedTuple):
    capabilities: int
    filters: int


def list_threads() -> list[Thread]:
    found = []
    for name in os.listdir("/proc/self/task"):
        with (
            contextlib.suppress(FileNotFoundError, ProcessLookupError),
            open(f"/proc/self/task/{name}/status", "rb") as f,
        ):
            status = dict(line.rstrip(b"\n").split(b":\t", 1) for line in f if b":\t" in line)
            if not status[b"State"].startswith((b"Z", b"X")):
                found.append(Thread(int(status[b"CapPrm"], 16), int(status[b"Seccomp_filters"])))
    return found
