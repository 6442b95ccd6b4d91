"""Writes the profile that one run of a command needed."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from cage_svc.seccomp.arch import Arch, native
from cage_svc.seccomp.groups import BASIC
from cage_svc.seccomp.rules import WORD, Call
from cage_svc.seccomp.trace import trace
from cagework_core.text import show

# Each of these is many calls in one. An argument chooses among them, and its values have names of this form.
_SELECTORS = {
    "ioctl": (1, r"(TIOC|TC[GSFX]|FI[OCD]|FS_IOC_|SIOC|KD)\w+"),
    "prctl": (0, r"PR_(?!SET_(MM|VMA)_|SET_PTRACER_)([GS]ET_\w+|CAPBSET_\w+|CAP_AMBIENT)"),
    "socket": (0, r"AF_(?!FILE|LOCAL|ROUTE)\w+"),
    "socketpair": (0, r"AF_(?!FILE|LOCAL|ROUTE)\w+"),
}


class Learned(NamedTuple):
    profile: str
    status: int
    warnings: list[str]


class Usage:
    """The calls seen so far."""

    def __init__(self, arch: Arch) -> None:
        self.unnamed: set[str] = set()
        self._arch = arch
        self._names = arch.names()
        self._selected: dict[str, set[int]] = {"execve": set()}  # Tracing begins inside this one.

    def add(self, call: Call) -> None:
        if call.arch != self._arch.audit:
            self.unnamed.add("calls of another architecture")
        elif name := self._names.get(call.number):
            values = self._selected.setdefault(name, set())
            if name in _SELECTORS:
                values.add(call.args[_SELECTORS[name][0]] & WORD)
        else:
            self.unnamed.add(f"call number {call.number}")

    def lines(self) -> list[str]:
        lines = ["syscall default errno EPERM", "syscall allow @exit  # Needed whenever a signal comes, seen or not."]
        for group, members in BASIC.items():
            plain = sorted(self._selected.keys() & set(members.split()) - _SELECTORS.keys())
            if plain and group != "exit":
                lines.append(f"syscall allow {' '.join(plain)}  # Of @{group}.")
        for name in sorted(self._selected.keys() & _SELECTORS.keys()):
            arg, form = _SELECTORS[name]
            known = {value: word for word, value in self._arch.constants.items() if re.fullmatch(form, word)}
            values = ", ".join(known.get(value, hex(value)) for value in sorted(self._selected[name]))
            lines.append(f"syscall allow {name} if arg{arg} in {values}")
        return lines


def learn(command: Sequence[str], output: int) -> Learned:
    """Runs the command uncaged, with its standard output on the descriptor `output`."""
    arch = native()
    usage = Usage(arch)
    status = trace(command, output, usage.add)
    warnings = [f"no profile can allow {what}, which the command used" for what in sorted(usage.unnamed)]
    if status:
        warnings.append(f"the command ended with status {status}, so a full run may need more")
    heading = [f"# Learned on {arch.name} from: {show(shlex.join(command))}", *(f"# Note: {w}." for w in warnings)]
    return Learned("".join(f"{line}\n" for line in heading + usage.lines()), status, warnings)
