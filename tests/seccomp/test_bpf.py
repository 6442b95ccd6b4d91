"""The validator, the disassembler and the explanations."""

import pytest

from cage_svc.seccomp import actions, bpf
from cage_svc.seccomp.arch import AARCH64, X86_64
from cage_svc.seccomp.bpf import AND, JA, JEQ, JGE, JSET, LOAD, RET, Instruction
from cage_svc.seccomp.compiler import compile_rules, layers_of
from cage_svc.seccomp.disassemble import disassemble
from cage_svc.seccomp.explain import explain_call, explain_filter, parse_call
from cagework_core.errors import BadInput, CageworkError
from tests.seccomp.helpers import policy, sources

GOOD = [
    Instruction(*fields)
    for fields in [
        (LOAD, 0, 0, 4),
        (JEQ, 0, 8, X86_64.audit),
        (LOAD, 0, 0, 0),
        (JGE, 6, 0, 400),
        (JEQ, 0, 4, 16),
        (LOAD, 0, 0, 28),
        (AND, 0, 0, 0xF0),
        (JSET, 0, 2, 0x10),
        (JA, 0, 0, 0),
        (RET, 0, 0, actions.ALLOW),
        (RET, 0, 0, actions.ERRNO | 1),
    ]
]


def changed(at, **fields):
    return [*GOOD[:at], GOOD[at]._replace(**fields), *GOOD[at + 1 :]]


def test_a_good_program_is_valid_and_survives_encoding():
    assert bpf.decode(bpf.encode(bpf.validate(GOOD))) == GOOD
    assert bpf.worst_path(GOOD) == 10


@pytest.mark.parametrize(
    ("program", "fault"),
    [
        ([], "0 instructions"),
        (GOOD * 400, "4,400 instructions"),
        (GOOD[2:], "does not test the architecture first"),
        (changed(1, code=JGE), "does not test the architecture first"),
        (GOOD[:-1], "instruction 1 leads past the end"),
        ([*GOOD, GOOD[-1]], "instruction 11 is never reached"),
        (changed(5, k=64), "loads no word"),
        (changed(5, k=2), "loads no word"),
        (changed(6, code=0x07), "unknown code"),
        (changed(6, k=1 << 32), "out of range"),
    ],
)
def test_faults_are_caught(program, fault):
    with pytest.raises(CageworkError, match=fault):
        bpf.validate(program)


def test_disassembly():
    assert [line.strip() for line in disassemble(GOOD, X86_64)] == [
        "0  load arch",
        "1  if == x86_64 goto 2 else 10",
        "2  load nr",
        "3  if >= 400 goto 10 else 4",
        "4  if == ioctl goto 5 else 9",
        "5  load arg1.hi",
        "6  and 0xf0",
        "7  if & 0x10 goto 8 else 10",
        "8  goto 9",
        "9  return allow",
        "10  return errno EPERM",
    ]


LAYERS = layers_of(
    policy("allow read write", "log ioctl if arg1 in 1, 2 and arg2 & 4 != 0"), X86_64, sources(["trap write"], "cage")
)


def test_a_filter_is_explained():
    text = "\n".join(explain_filter(LAYERS, compile_rules(LAYERS)))
    assert (
        "  allow: read write\n  ioctl:\n    log if arg1:32 in 0x1, 0x2 and arg2 & 0x4 != 0x0  # test.policy:2\n" in text
    )
    assert "    kill otherwise  # built in\n  other calls: kill\n  unknown numbers: errno ENOSYS\n" in text
    assert "Restrictions (the stricter answer counts):\n  trap: write\n" in text
    unrestricted = layers_of(policy("allow read write"), X86_64)
    text = "\n".join(explain_filter(unrestricted, compile_rules(unrestricted)))
    assert "Restrictions" not in text
    assert "skip the filter: 2" in text


def test_a_call_is_explained():
    def explained(name):
        return list(explain_call(LAYERS, compile_rules(LAYERS), parse_call([name], X86_64)))

    assert explained("read") == [
        "allow",
        "  rule: test.policy:1: allow read write",
        "  cost: none, the kernel caches it",
    ]
    assert explained("write")[:2] == ["trap", "  rule: cage:1: trap write"]


@pytest.mark.parametrize(
    ("words", "message"),
    [("raed", 'Did you mean "read"'), ("open", "aarch64 has no system call"), ("read 1 2 3 4 5 6 7", "at most 6")],
)
def test_wrong_calls(words, message):
    with pytest.raises(BadInput, match=message):
        parse_call(words.split(), AARCH64)
