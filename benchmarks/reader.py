"""The audit reader: denials taken per second of its CPU, its memory in a storm, and the cost of a watch."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from audit_reader_svc.source import open_source
from benchmarks.measure import Figure, compare
from cagework_core.values.evidence import Gap
from tests.reader.harness import Reader, start, storm
from tests.support.audit import turn
from tests.support.command import CAGEWORK

_PROCESSES, _DENIALS, _ROUNDS = 2, 100_000, 5


def run() -> Iterator[Figure]:
    subprocess.run([*CAGEWORK, "setup"], stdout=sys.stderr, check=True)
    with turn(exclusive=True), Reader() as reader:
        rates = [_DENIALS / _cpu_for_a_storm(reader) for _ in range(_ROUNDS)]
        yield Figure("reader: denials per second of its CPU", rates, "/s", at_least=100_000)
        yield Figure("reader: peak memory in those storms", [reader.peak_megabytes()], "MB", at_most=150)
        yield compare("reader: OpenWatch, with its probe", reader.open, "an empty call", reader.counters, rounds=200)
        yield Figure(
            "reader: from the kernel's count to Collect's reply", [_lag(reader) for _ in range(30)], at_most=0.02
        )


def _cpu_for_a_storm(reader: Reader) -> float:
    before = _cpu_seconds(reader.process.pid)
    evidence = reader.watch(storm(_PROCESSES, _DENIALS // _PROCESSES, "/etc/passwd"))
    if (evidence.gap, evidence.records) != (Gap.NONE, _DENIALS + 1):
        raise RuntimeError(f"the storm's evidence is not complete: {evidence.detail}")
    return _cpu_seconds(reader.process.pid) - before


def _cpu_seconds(pid: int) -> float:
    with open(f"/proc/{pid}/stat") as file:
        user, system = file.read().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _lag(reader: Reader) -> float:
    """A second listener notes when the count goes out."""
    with open_source().link as link, ThreadPoolExecutor(1) as pool:
        watch = reader.open()
        counted = pool.submit(_time_of_count, link, watch.nonce.encode())
        start([reader.canary(watch)], ["/usr/bin/true"]).wait()
        reader.collect(watch)
        return time.perf_counter() - counted.result()


def _time_of_count(link: socket.socket, nonce: bytes) -> float:
    link.settimeout(10)
    records = iter(lambda: link.recv(16384), b"")
    domain = next(record for record in records if nonce in record).partition(b"): ")[2].split()[0]
    next(record for record in records if domain + b" status=deallocated" in record)
    return time.perf_counter()
