"""What several benchmarks set up."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from unittest import mock

from tests.support.instance import Instance, up

SCRIPT = os.path.join(os.path.dirname(sys.executable), "cagework")


def quiet(_: bytes) -> None:
    """Discards a build's output."""


@contextlib.contextmanager
def services_up() -> Iterator[Instance]:
    with up() as instance, mock.patch.dict(os.environ, instance.env):
        yield instance


def command(*words: str | os.PathLike[str], status: int = 0) -> None:
    """Runs a program, and refuses to time one that did not do its work."""
    result = subprocess.run(words, capture_output=True, check=False)
    if result.returncode != status:
        raise RuntimeError(f"{words} gave {result.returncode}: {result.stdout[-500:]!r} {result.stderr[-500:]!r}")


def python(code: str) -> None:
    command(sys.executable, "-c", code)


def peak_megabytes(*words: str) -> float:
    """Of the largest among a program and the children that it waits for, such as embedded services."""
    # A child's peak starts at its parent's size, so the parent has to be a small one.
    code = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", code, *words])) / 1000
