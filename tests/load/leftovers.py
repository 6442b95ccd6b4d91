"""Looking for what a check has left behind."""

import contextlib
from pathlib import Path

from cagework_core.stubs import operations_pb2


def processes_with(setting):
    """The command lines, by pid, of the living processes that were started with NAME=VALUE in their environment."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if setting.encode() in (process / "environ").read_bytes().split(b"\0"):
                found[int(process.name)] = (process / "cmdline").read_text().split("\0")
    return found


def open_watches(client):
    channel = client.services.stub("reader").channel
    call = channel.unary_unary("/cagework.v1.Operations/GetCounters")
    counters = operations_pb2.Counters.FromString(call(b"")).counters
    return next(counter.value for counter in counters if counter.name == "watches.open")
