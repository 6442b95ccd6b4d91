"""Notes on a failed build that only its caller can give: no service knows the caller's PATH."""

import os

from cagework_core.errors import BadInput
from cagework_core.values.build import Build
from cagework_core.values.evidence import Outcome
from cagework_core.values.report import Report

_NOT_FOUND = 127


def advised_report(report: Report, build: Build) -> Report:
    # A report has no exit status if its command never started.
    status = _NOT_FOUND if report.exit_status is None and report.canary_seen else report.exit_status
    return report._replace(notes=report.notes + _notes(build, status))


def advised_outcome(outcome: Outcome, build: Build) -> Outcome:
    return outcome._replace(notes=outcome.notes + _notes(build, outcome.exit_status))


def _notes(build: Build, status: int | None) -> tuple[str, ...]:
    if not status:
        return ()
    from policy_svc.api import out_of_reach

    try:
        return out_of_reach(build, os.environb.get(b"PATH", b"") if status == _NOT_FOUND else b"")
    except (BadInput, OSError):  # The recipe or the root has changed since, and the verdict stands without advice.
        return ()
