"""Ambient probes that no path can tell from a real use: they are expected of certain programs only."""

import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

from cagework_core.values.evidence import Denial
from cagework_core.values.policy import Expectation
from policy_svc import globs

_SYSTEM = (b"/bin", b"/sbin", b"/usr/bin", b"/usr/sbin")  # A build cannot put a program of its own here.
_READ = "fs.read_file"


class _Probe(NamedTuple):
    programs: tuple[bytes, ...]
    blocker: str
    patterns: tuple[bytes, ...]
    why: str
    peer: str = ""

    def is_made_by(self, program: bytes) -> bool:
        folder, name = os.path.split(program)
        return folder in _SYSTEM and any(globs.matches_name(pattern, name) for pattern in self.programs)

    def reaches(self, path: bytes) -> bool:
        return any(globs.matches(pattern, path) for pattern in self.patterns)


_LDCONFIG = (b"ldconfig", b"ldconfig.real")
_REFRESH = "Install rules run ldconfig, which opens every library to make a cache that is no part of their output."
_PROBES = (
    _Probe(_LDCONFIG, _READ, (b"/**/lib*.so*", b"/**/ld*.so*"), _REFRESH),
    _Probe(_LDCONFIG, "fs.make_reg", (b"/etc",), _REFRESH),
    _Probe(
        (b"ps", b"top", b"pgrep", b"pkill", b"pidwait", b"pmap", b"pwdx", b"w"),
        _READ,
        (b"/**/libnuma.so*",),
        "procps loads libnuma if it is installed, to show which node a process is on.",
    ),
    _Probe((b"python3.*",), "net.bind_tcp", (), "urllib3, and so pip, binds a port to see if IPv6 works.", "[::1]:0"),
)


def expectation_of(denial: Denial) -> Expectation | None:
    """Only if the kernel named such programs and no other: the same file is debt when the linker wants it too."""
    for probe in _PROBES if denial.programs else ():
        is_its_own = denial.blockers == (probe.blocker,) and all(map(probe.is_made_by, denial.programs))
        if is_its_own and (denial.peer == probe.peer if probe.peer else probe.reaches(denial.path)):
            return Expectation(denial.path or probe.peer.encode(), probe.why, "cagework", shipped=True)
    return None


def perhaps_probed(paths: Iterable[bytes], used: Collection[bytes]) -> set[bytes]:
    """A survey does not say who opened a file. These are the paths that a program among `used` probes."""
    made = [probe for probe in _PROBES if probe.blocker == _READ and any(map(probe.is_made_by, used))]
    return {path for path in paths if any(probe.reaches(path) for probe in made)}
