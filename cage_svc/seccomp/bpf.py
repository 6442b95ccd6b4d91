"""The part of classic BPF that our filters use: its encoding, and what makes a program valid."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from cagework_core.errors import CageworkError

LOAD = 0x20
AND = 0x54
JA = 0x05
JEQ = 0x15
JGE = 0x35
JSET = 0x45
RET = 0x06
CONDITIONAL = (JEQ, JGE, JSET)

# Offsets in struct seccomp_data. Both architectures are little-endian: an argument's low word comes first.
NUMBER = 0
ARCH = 4
ARGS = 16
DATA_SIZE = 64

MAX_LENGTH = 4096
MAX_JUMP = 255

_SOCK_FILTER = struct.Struct("<HBBI")


class Instruction(NamedTuple):
    code: int
    jt: int
    jf: int
    k: int


Program = Sequence[Instruction]


def encode(program: Program) -> bytes:
    return b"".join(_SOCK_FILTER.pack(*instruction) for instruction in program)


def decode(raw: bytes) -> Program:
    return [Instruction(*fields) for fields in _SOCK_FILTER.iter_unpack(raw)]


def successors(at: int, instruction: Instruction) -> tuple[int, ...]:
    """Where control can go next. For a conditional jump: if true, if false."""
    if instruction.code == RET:
        return ()
    if instruction.code in (LOAD, AND):
        return (at + 1,)
    if instruction.code == JA:
        return (at + 1 + instruction.k,)
    return at + 1 + instruction.jt, at + 1 + instruction.jf


def worst_path(program: Program) -> int:
    """Instructions on the longest path, whether or not some call can take it."""
    longest = [0] * len(program)
    for at in reversed(range(len(program))):
        longest[at] = 1 + max((longest[target] for target in successors(at, program[at])), default=0)
    return longest[0]


def validate(program: Program) -> Program:
    """Checks what the kernel checks, and that the architecture is tested first and no instruction is dead."""
    if not 0 < len(program) <= MAX_LENGTH:
        raise CageworkError(f"invalid filter: it has {len(program):,} instructions")
    if program[0] != (LOAD, 0, 0, ARCH) or [instruction.code for instruction in program[1:2]] != [JEQ]:
        raise CageworkError("invalid filter: it does not test the architecture first")
    reached = {0}
    for at, instruction in enumerate(program):
        targets = successors(at, instruction)
        fault = _fault(instruction)
        if at not in reached:
            fault = "is never reached"
        elif max(targets, default=0) >= len(program):
            fault = "leads past the end"
        if fault:
            raise CageworkError(f"invalid filter: instruction {at} {fault}")
        reached.update(targets)
    return program


def _fault(instruction: Instruction) -> str:
    code, jt, jf, k = instruction
    if code not in (LOAD, AND, JA, RET, *CONDITIONAL):
        return f"has the unknown code {code:#x}"
    if not (0 <= jt <= MAX_JUMP and 0 <= jf <= MAX_JUMP and 0 <= k < 1 << 32):
        return "has a field out of range"
    if code == LOAD and (k % 4 or k >= DATA_SIZE):
        return "loads no word of seccomp_data"
    return ""
