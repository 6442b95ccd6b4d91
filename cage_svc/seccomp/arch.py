"""The architectures, as data."""

import os
from typing import NamedTuple

from cagework_core.errors import Unsupported
from cagework_core.text import show

X32_BIT = 0x40000000
# What a tracer puts in place of the number to skip a call. It has the x32 bit, and is no x32 call.
NO_CALL = 0xFFFFFFFF


class Arch(NamedTuple):
    name: str
    audit: int  # seccomp_data.arch
    oci_name: str
    has_x32: bool
    numbers: dict[str, int]
    constants: dict[str, int]

    def names(self) -> dict[int, str]:
        return {number: name for name, number in self.numbers.items()}


def _table(name: str) -> list[list[str]]:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        return [line.split() for line in file][1:]


def _column(rows: list[list[str]], index: int) -> dict[str, int]:
    return {row[0]: int(row[index]) for row in rows if row[index] != "-"}


_SYSCALLS = _table("syscalls.tsv")
_CONSTANTS = _table("constants.tsv")

X86_64 = Arch("x86_64", 0xC000003E, "amd64", True, _column(_SYSCALLS, 1), _column(_CONSTANTS, 1))
AARCH64 = Arch("aarch64", 0xC00000B7, "arm64", False, _column(_SYSCALLS, 2), _column(_CONSTANTS, 2))
ARCHES = {arch.name: arch for arch in (X86_64, AARCH64)}

_WIDTHS = {row[0]: row[3] for row in _SYSCALLS}
SYSCALL_NAMES = _WIDTHS.keys()


def argument_width(syscall: str, index: int) -> int | None:
    """How many bits of this argument the kernel reads. None if the call is not known to take it."""
    widths = [int(width) for width in _WIDTHS[syscall].split(",") if width not in ("-", "0")]
    return widths[index] if index < len(widths) else None


def native() -> Arch:
    machine = os.uname().machine
    if machine not in ARCHES:
        raise Unsupported(f"seccomp filters can be made for x86_64 and aarch64, and this machine is {show(machine)}")
    return ARCHES[machine]
