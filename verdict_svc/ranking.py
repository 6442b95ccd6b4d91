"""Which denial most likely changed the build. A build probes for many programs, but includes only what it would use."""

import re
from collections.abc import Sequence
from enum import IntEnum, auto

from cagework_core.values.report import Finding, Kind


class Weight(IntEnum):
    HEADER = auto()
    LINKED = auto()  # A library to link with, or the file by which a build system finds one.
    LOADED = auto()
    OUTSIDE = auto()  # The network, or a write.
    PROGRAM = auto()
    DATA = auto()
    SCAN = auto()  # Read by a tool that goes through a whole directory, whatever is in it.


_SCANNED = re.compile(
    rb"/(?:bfd-plugins|gconv|locale|zoneinfo|aclocal|gettext[^/]*/its|man|doc|__pycache__)/"
    rb"|/libnss_[^/]*\Z|\.(?:pth|egg-info|dist-info)(?:/|\Z)"
)
# They load all of bfd-plugins, whose links lead anywhere.
_PLUGIN_HOSTS = re.compile(rb"[/-](?:ar|nm|ranlib)\Z")
_BY_NAME = (
    (Weight.HEADER, re.compile(rb"/include/|\.(?:h|hh|hpp|hxx)\Z")),
    (Weight.LINKED, re.compile(rb"\.(?:so|a|o|la|pc|rlib)\Z|(?:Config|-config)\.cmake\Z")),
    (Weight.LOADED, re.compile(rb"\.so(?:\.\d+)+\Z")),
)
_READING = frozenset({"fs.execute", "fs.read_file", "fs.read_dir"})


def is_read(finding: Finding) -> bool:
    return bool(finding.path) and _READING.issuperset(finding.blockers)


def weigh(finding: Finding) -> Weight:
    if not is_read(finding):
        return Weight.OUTSIDE
    if "fs.execute" in finding.blockers:
        return Weight.PROGRAM
    if finding.programs and all(map(_PLUGIN_HOSTS.search, finding.programs)):
        return Weight.SCAN
    weight = next((weight for weight, name in _BY_NAME if name.search(finding.path)), Weight.DATA)
    return Weight.SCAN if weight is not Weight.HEADER and _SCANNED.search(finding.path) else weight


def rank(findings: Sequence[Finding], failed: bool) -> tuple[Finding, ...]:
    """Takes findings in order of first sight. Of two alike, a build that failed more likely died of the later one."""
    debt = [finding for finding in findings if finding.kind is not Kind.EXPECTED]
    if failed:
        debt.reverse()
    debt.sort(key=lambda finding: (weigh(finding), finding.kind is not Kind.DECLARABLE))
    return (*debt, *(finding for finding in findings if finding.kind is Kind.EXPECTED))
