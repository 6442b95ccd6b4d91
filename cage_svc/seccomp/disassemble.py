"""A program as text, with the names behind its numbers."""

from cage_svc.seccomp import actions, bpf
from cage_svc.seccomp.arch import NO_CALL, X32_BIT, Arch

_OPERATORS = {bpf.JEQ: "==", bpf.JGE: ">=", bpf.JSET: "&"}
_WORDS = ["nr", "arch", *(f"{name}.{half}" for name in ["ip", *(f"arg{n}" for n in range(6))] for half in ("lo", "hi"))]


def disassemble(program: bpf.Program, arch: Arch) -> list[str]:
    """The program must be valid."""
    names = {bpf.NUMBER: arch.names() | {X32_BIT: "x32", NO_CALL: "-1"}, bpf.ARCH: {arch.audit: arch.name}}
    held: dict[int, int] = {}  # The offset that the accumulator came from, on entry to each instruction.
    lines = []
    for at, instruction in enumerate(program):
        code, _, _, k = instruction
        targets = bpf.successors(at, instruction)
        if code == bpf.LOAD:
            held[at], text = k, f"load {_WORDS[k // 4]}"
        elif code == bpf.AND:
            text = f"and {k:#x}"
        elif code == bpf.JA:
            text = f"goto {targets[0]}"
        elif code == bpf.RET:
            text = f"return {actions.describe(k)}"
        else:
            value = names.get(held[at], {}).get(k) or (str(k) if held[at] == bpf.NUMBER else hex(k))
            text = f"if {_OPERATORS[code]} {value} goto {targets[0]} else {targets[1]}"
        held.update(dict.fromkeys(targets, held[at]))
        lines.append(f"{at:4}  {text}")
    return lines
