"""What a worker tried to do outside its cage."""

from typing import NamedTuple

from cagework_core.errors import Unavailable
from cagework_core.values.evidence import Denial, Evidence, Gap

_KILLS = (0x80000000, 0x00000000, 0x00030000)  # SECCOMP_RET_KILL_PROCESS, KILL_THREAD and TRAP.


class Attempts(NamedTuple):
    """`evidence` has what was seen, also when that is not all."""

    evidence: Evidence
    killed_by: str = ""  # The syscall, if the filter killed the worker's first process and the record arrived.
    refused_calls: tuple[str, ...] = ()  # Of the first process. The kernel does not count these, so some may lack.

    @property
    def complete(self) -> bool:
        evidence = self.evidence
        return evidence.gap is Gap.NONE and evidence.canary_seen and evidence.records == evidence.kernel_denials

    @property
    def denials(self) -> tuple[Denial, ...]:
        """All that Landlock denied. It raises rather than pass off a part as the whole."""
        if not self.complete:
            raise Unavailable(f"the evidence is not complete ({self.evidence.gap.name}): {self.evidence.detail}")
        return self.evidence.denials


def read_attempts(evidence: Evidence, *, died_of_sigsys: bool) -> Attempts:
    from cage_svc.api import name_syscall

    calls = [(name_syscall(call.arch, call.number), call.action) for call in evidence.refused_calls]
    fatal = [name for name, action in calls if action in _KILLS and died_of_sigsys]
    return Attempts(evidence, fatal[-1] if fatal else "", tuple(dict.fromkeys(name for name, _ in calls)))
