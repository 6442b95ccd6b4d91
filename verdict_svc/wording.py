"""Small pieces of English that the reasons and the formats share."""

import re
from collections.abc import Sequence

from cagework_core.text import show
from cagework_core.values.evidence import Denial
from cagework_core.values.report import Finding, Kind, Report, Verdict

# The first blocker that a denial has says what was tried: running a file also reads it.
_VERBS = {
    "fs.execute": "run",
    "fs.write_file": "write",
    "fs.truncate": "write",
    "fs.read_file": "read",
    "fs.read_dir": "list",
    "fs.make_": "create a file in",
    "fs.remove_": "remove a file from",
    "fs.refer": "move a file through",
    "fs.ioctl_dev": "control",
    "fs.resolve_unix": "connect to",
    "fs.change_topology": "mount on",
    "net.connect": "connect to",
    "net.bind": "bind",
    "scope.abstract_unix_socket": "connect to",
    "scope.signal": "signal",
    "ptrace": "trace",
}
_PROGRAMS_NAMED = 3
_UP_TO_NAME = re.compile(rb"\A.*/(?:\w+-linux-\w+-(?=.))?", re.DOTALL)  # People know x86_64-linux-gnu-ld as ld.


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], limit: int) -> str:
    rest = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def line(message: str) -> str:
    """A message that may hold names which `show` has escaped already, as one printable line."""
    return message if message.isprintable() else "".join(char if char.isprintable() else show(char) for char in message)


def subject(denial: Denial | Finding) -> str:
    return show(denial.path or denial.peer) or "(unnamed)"


def action(finding: Finding) -> str:
    """What was tried, as in "cc1 tried to read"."""
    names = list(dict.fromkeys(show(_UP_TO_NAME.sub(b"", program)) for program in finding.programs))
    verbs = (verb for start, verb in _VERBS.items() for blocker in finding.blockers if blocker.startswith(start))
    verb = next(verbs, None) or f"use ({show(','.join(finding.blockers))})"
    return f"{some(names, _PROGRAMS_NAMED) or 'the build'} tried to {verb}"


def sentence(finding: Finding) -> str:
    return f"{action(finding)} {subject(finding)}"


def summary(report: Report) -> str:
    parts = []
    if report.declare:
        parts.append(
            f"{len(report.declare):,} undeclared {'dependency' if len(report.declare) == 1 else 'dependencies'}"
        )
    if irreducible := sum(finding.kind is Kind.IRREDUCIBLE for finding in report.denials):
        parts.append(count(irreducible, "irreducible denial"))
    if report.verdict is Verdict.HERMETIC:
        parts.append("the build used only what it declares")
    return "; ".join(filter(None, [" and ".join(parts), failure(report)]))


def failure(report: Report) -> str:
    """What went wrong beside the debt."""
    return line(report.reason) or (f"the build exited with {report.exit_status}" if report.exit_status else "")
