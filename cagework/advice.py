"""Advice on a failed build that only its caller can give: no service has the caller's PATH, or the build's output."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from cagework.runs import Output
from cagework_core.errors import BadInput
from cagework_core.text import show
from cagework_core.values.build import Build
from cagework_core.values.evidence import Outcome
from cagework_core.values.report import Kind, Report, Verdict

if TYPE_CHECKING:
    from policy_svc.api import Link

_NOT_FOUND = 127
_LOG_BYTES = 1 << 20
_MOST_LINKS = 5


class Log:
    """Passes a build's output on, and keeps its end."""

    def __init__(self, output: Output) -> None:
        self._output, self._kept = output, bytearray()

    def __call__(self, data: bytes) -> None:
        self._output(data)
        self._kept += data
        del self._kept[:-_LOG_BYTES]

    def __bytes__(self) -> bytes:
        return bytes(self._kept)


def advised_report(report: Report, build: Build) -> Report:
    # A report has no exit status if its command never started.
    status = _NOT_FOUND if report.exit_status is None and report.canary_seen else report.exit_status
    return report._replace(notes=report.notes + _notes(build, status))


def advised_outcome(outcome: Outcome, build: Build) -> Outcome:
    return outcome._replace(notes=outcome.notes + _notes(build, outcome.exit_status))


def advised_confirmation(report: Report, build: Build, log: Log) -> Report:
    overruled = report.verdict is Verdict.IMPURE and report.confirmed is False
    in_debt = any(finding.kind is not Kind.EXPECTED for finding in report.denials)
    if not overruled or in_debt or not (links := _missed(build, log)):
        return report
    return report._replace(remedy=_lack_of(links), declare=packages_of(links))


def advised_clean_room(outcome: Outcome, build: Build, log: Log) -> Outcome:
    if not outcome.exit_status:
        return outcome
    if links := _missed(build, log):
        advice = f"{_lack_of(links)} Declare {', '.join(map(show, packages_of(links)))}."
    else:
        advice = "Undeclared files are absent here. If the build needs some, `cagework fix` finds what to declare."
    return advised_outcome(outcome._replace(notes=(*outcome.notes, advice)), build)


def packages_of(links: Iterable[Link]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(package for link in links for package in link.packages))


def _missed(build: Build, log: Log) -> list[Link]:
    from policy_svc.api import lacking_links

    try:
        return lacking_links(build).missed(bytes(log))
    except BadInput, OSError:  # As in `_notes`.
        return []


def _lack_of(links: Sequence[Link]) -> str:
    return f"The clean room lacks the symlinks of undeclared packages: {'; '.join(map(str, links[:_MOST_LINKS]))}."


def _notes(build: Build, status: int | None) -> tuple[str, ...]:
    if not status:
        return ()
    from policy_svc.api import out_of_reach

    try:
        return out_of_reach(build, os.environb.get(b"PATH", b"") if status == _NOT_FOUND else b"")
    except BadInput, OSError:  # The recipe or the root has changed since, and the verdict stands without advice.
        return ()
