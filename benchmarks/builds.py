"""What a cage costs a real build, and the survey beside its peer."""

import contextlib
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cagework
from benchmarks.floor import NOBODY
from benchmarks.measure import Figure, timed
from benchmarks.setting import quiet, services_up
from cagework.client import Client
from cagework_core.contract import ENVIRONMENT
from tests.support.material import debian_source

_NETLINK_AUDIT = 9
_FLOOR = (sys.executable, "-m", "benchmarks.floor")


def run() -> Iterator[Figure]:
    source = debian_source("libgpg-error")
    with services_up(), cagework.connect() as client:
        yield from _overhead(client, source)
        yield _other_overhead(client, debian_source("brotli"))
        yield from _verdict_delay(client)
        yield _survey(client, source)


@contextlib.contextmanager
def _copied(source: Path) -> Iterator[Callable[..., bytes]]:
    """Runs commands in memory and with the cage's environment, so that only the cage differs."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        shutil.copytree(source, copy := Path(scratch, "src"), symlinks=True)
        env = ENVIRONMENT | {b"TMPDIR": scratch.encode()}
        yield lambda *command: subprocess.run(command, cwd=copy, env=env, capture_output=True, check=True).stdout


def _bare(source: Path, script: str, *prefix: str) -> float:
    with _copied(source) as run:
        return timed(lambda: run(*prefix, "sh", "-ec", script))


def _floor(source: Path, script: str) -> float:
    with _copied(source) as run:
        run("chown", "-R", f"{NOBODY}:{NOBODY}", "..")  # The scratch directory that holds the copy.
        return float(run("env", f"PYTHONPATH={Path(__file__).parents[1]}", *_FLOOR, "sh", "-ec", script))


def _between_bare(
    source: Path, script: str, builds: Sequence[Callable[[], float]], rounds: int
) -> list[list[tuple[float, float]]]:
    """Each build's times, beside the mean of the bare builds around it: a machine drifts by more than we add."""
    pairs: list[list[tuple[float, float]]] = [[] for _ in builds]
    before = _bare(source, script)
    for _ in range(rounds):
        for found, build in zip(pairs, builds, strict=True):
            spent, after = build(), _bare(source, script)
            found.append((spent, (before + after) / 2))
            before = after
    return pairs


def _caged(client: Client, source: Path, script: str, deps: Sequence[str]) -> float:
    start = time.perf_counter()
    report = client.check(["sh", "-ec", script], src=source, base="build-essential", deps=deps, output=quiet)
    if report.exit_status or report.verdict == "no_evidence":
        raise RuntimeError(f"the caged build did not run to its end: {report.reason}")
    return time.perf_counter() - start


def _overhead(client: Client, source: Path) -> Iterator[Figure]:
    """A hard case: most of its time goes to starting small programs."""
    script = "./configure && make && make -C tests check TESTS="
    _caged(client, source, "true", _TOOLS)
    builds = [lambda: _caged(client, source, script, _TOOLS), lambda: _floor(source, script)]
    (ours, bare), (floor, its_bare) = (zip(*pairs, strict=True) for pairs in _between_bare(source, script, builds, 9))
    yield Figure("libgpg-error: a whole check", ours, "s", "the bare build", bare, at_most=1.03)
    idle = [_caged(client, source, "true", _TOOLS) for _ in bare]
    yield Figure("Of that, what cagework does before and after the command", idle, "s", "the bare build", bare)
    yield Figure("Its floor: the kernel's mechanisms alone, with no set-up", floor, "s", "the bare build", its_bare)


def _other_overhead(client: Client, source: Path) -> Figure:
    """Most of its time goes to compiling."""
    script = "cmake -B b -DCMAKE_BUILD_TYPE=Release && cmake --build b"
    _caged(client, source, "true", ["cmake"])
    (pairs,) = _between_bare(source, script, [lambda: _caged(client, source, script, ["cmake"])], 7)
    ours, bare = zip(*pairs, strict=True)
    return Figure("brotli: a whole check", ours, "s", "the bare build", bare, at_most=1.03)


# All that the bare build finds and uses, so that the two do the same work.
_TOOLS = ("libreadline-dev", "gettext", "file")


def _verdict_delay(client: Client) -> Iterator[Figure]:
    """Timed from the count's arrival on an audit socket of the benchmark's own."""
    counts: list[float] = []
    records = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_AUDIT)
    records.bind((0, 1))
    records.settimeout(0.5)

    def listen() -> None:
        while records.fileno() >= 0:
            try:
                record = records.recv(9000)
            except OSError:
                continue
            if b"status=deallocated" in record and b"denials=1\0" not in record + b"\0":  # Not the reader's probe.
                counts.append(time.perf_counter())

    threading.Thread(target=listen, daemon=True).start()
    with records, tempfile.TemporaryDirectory() as src:
        for name, script in (("hermetic", "date"), ("impure", "cat /usr/include/readline/*.h")):
            delays = []
            for _ in range(21):
                client.render(client.check(["sh", "-c", script], src=src, base="build-essential", output=quiet))
                delays.append(time.perf_counter() - counts[-1])
            yield Figure(f"From the kernel's count to the printed verdict, {name}", delays, at_most=0.020)


def _survey(client: Client, source: Path) -> Figure:
    script = "./configure"
    tracer = ["strace", "-f", "--seccomp-bpf", "-e", "trace=open,openat,execve", "-o", "/dev/null"]

    def surveyed() -> float:
        return timed(lambda: client.survey([script], src=source, base="build-essential", output=quiet))

    rounds = _between_bare(source, script, [surveyed, lambda: _bare(source, script, *tracer)], rounds=21)
    ours, traced = ([spent - bare for spent, bare in pairs] for pairs in rounds)
    return Figure("libgpg-error's configure: time added by survey", ours, "s", "strace", traced, at_most=0.2)
