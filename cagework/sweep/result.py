"""One recipe's place in a sweep: what is asked, and what came of it."""

import os
from typing import NamedTuple

from cagework_core.values.build import Build
from cagework_core.values.report import Report, Verdict


class Result(NamedTuple):
    recipe: bytes
    report: Report
    key: str = ""  # A digest of all that the report depends on. Empty if it must never be reused.
    host: str = ""
    seconds: float = 0
    log: bytes = b""  # The end of the build's output, unless it is hermetic.
    reused: bool = False
    broken: bool = False  # The recipe is bad input.


class Task(NamedTuple):
    build: Build  # Its recipe is an absolute path.
    previous: Result | None = None


def unchecked(recipe: bytes, reason: str, *, broken: bool = False) -> Result:
    name = os.path.splitext(os.path.basename(recipe))[0].decode(errors="replace")
    reason = reason.encode(errors="backslashreplace").decode()
    return Result(recipe, Report(Verdict.NO_EVIDENCE, reason, name=name, declared_in=recipe), broken=broken)
