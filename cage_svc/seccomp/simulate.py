"""Runs a program as the kernel would."""

import struct
from typing import NamedTuple

from cage_svc.seccomp import actions
from cage_svc.seccomp.bpf import AND, ARCH, JEQ, JGE, JSET, LOAD, NUMBER, RET, Program, successors
from cage_svc.seccomp.rules import Call


class Outcome(NamedTuple):
    action: int
    steps: int
    cached: bool  # Allowed on its number alone, so the kernel remembers the answer and skips the filter.


def simulate(program: Program, call: Call) -> Outcome:
    """The program must be valid."""
    words = struct.unpack("<16I", struct.pack("<IIQ6Q", call.number, call.arch, 0, *call.args))
    at = accumulator = 0
    steps = 1
    constant = True
    while program[at].code != RET:
        code, _, _, k = program[at]
        if code == LOAD:
            accumulator = words[k // 4]
            constant = constant and k in (NUMBER, ARCH)
        elif code == AND:
            accumulator &= k
        taken = {JEQ: accumulator == k, JGE: accumulator >= k, JSET: accumulator & k}.get(code, True)
        at = successors(at, program[at])[0 if taken else 1]
        steps += 1
    return Outcome(program[at].k, steps, constant and program[at].k == actions.ALLOW)
