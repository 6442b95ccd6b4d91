"""The fuzz target for the parsers and the compiler: python -m tests.seccomp.fuzz -max_total_time=600

Any input must be refused with one printable line, or compile to a program that agrees with the plain evaluator.
"""

import json
import sys
import tempfile
from pathlib import Path
from random import Random

MAX_PROBES = 150


class Choices(Random):
    """Takes its choices from the fuzzer's bytes, which so steer the generator of rules."""

    def __init__(self, data):
        super().__init__()
        self._data = iter(data)

    def getrandbits(self, count):
        return int.from_bytes(bytes(next(self._data, 0) for _ in range((count + 7) // 8))) % (1 << count)

    def random(self):
        return self.getrandbits(8) / 256


def check(data):
    """The first byte chooses the architecture, and whether the rest is policy lines, JSON or choices."""
    from cage_svc.seccomp.arch import AARCH64, X86_64
    from cage_svc.seccomp.compiler import compile_rules, layers_of
    from cage_svc.seccomp.rules import decide_all
    from cage_svc.seccomp.simulate import simulate
    from cagework_core.errors import BadInput
    from tests.seccomp import generate
    from tests.seccomp.helpers import oci, policy, sources

    kind, odd = divmod(int.from_bytes(data[:1]) % 6, 2)
    arch, text = AARCH64 if odd else X86_64, data[1:].decode(errors="surrogateescape")
    try:
        if kind == 0:
            lines, _, restrictions = text.partition("\n\n")
            layers = layers_of(policy(*lines.split("\n")), arch, sources(restrictions.splitlines()))
        elif kind == 1:
            layers = layers_of(oci(text), arch)
        else:
            choices = Choices(data[1:])
            layers = [generate.rule_set(choices, arch, plain=8, conditional=1, rules=12) for _ in range(2)]
        program = compile_rules(layers)
    except BadInput as error:
        assert str(error).isprintable()
        return False
    random = Random(0)
    calls = [
        call for call in generate.probes(random, layers, tries=4) if any(each.calls.get(call.number) for each in layers)
    ]
    for call in random.sample(calls, min(len(calls), MAX_PROBES)):
        assert simulate(program, call).action == decide_all(layers, call).action, call
    return True


def seeds():
    lines = [
        "default errno EPERM\nallow @io except close\nkill ioctl if arg1 in TIOCSTI, 0x541c and arg0 > 2",
        "log mmap if arg2 & PROT_EXEC|PROT_WRITE != 0 and arg5:64 <= 0o77\n\ntrap mmap if arg1 not in 1, -1 # why",
    ]
    tests = [{"index": 0, "op": "SCMP_CMP_GE", "value": 1}, {"index": 2, "op": "SCMP_CMP_MASKED_EQ", "value": 6}]
    entries = [
        {"names": ["socket", "ipc"], "action": "SCMP_ACT_ALLOW", "args": tests, "includes": {"minKernel": "4.8"}},
        {"name": "socket", "action": "SCMP_ACT_ERRNO", "errnoRet": 2, "args": [{"op": "SCMP_CMP_EQ"}]},
    ]
    document = json.dumps({"defaultAction": "SCMP_ACT_KILL", "syscalls": entries})
    choices = [bytes([4 + seed % 2]) + Random(seed).randbytes(1000) for seed in range(4)]
    return [*(bytes([odd]) + text.encode() for odd, text in enumerate(lines)), b"\2" + document.encode(), *choices]


def main():
    import atheris

    with atheris.instrument_imports(include=["cage_svc"]):
        for seed in seeds():
            check(seed)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, "-timeout=20", corpus], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
