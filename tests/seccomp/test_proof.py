"""Programs equal their rules on every input, and the proof notices when they do not."""

from random import Random

import pytest

from cage_svc.seccomp import bpf
from cage_svc.seccomp.arch import ARCHES, X86_64
from cage_svc.seccomp.compiler import compile_policy, compile_rules, layers_of
from cage_svc.seccomp.rules import decide_all
from cage_svc.seccomp.simulate import simulate
from policy_svc.api import load_profile
from tests.seccomp import generate
from tests.seccomp.helpers import PODMAN, SHIPPED, policy, sources
from tests.seccomp.proof import counterexample, find, of_layers, of_program

each_arch = pytest.mark.parametrize("arch", ARCHES.values(), ids=list(ARCHES))
RESTRICTIONS = sources(
    [
        "errno ENOSYS @landlock",
        "errno EPERM @metadata",
        "errno EACCES socket if arg1 & SOCK_TYPE_MASK != SOCK_STREAM",
        "kill execve if arg5:64 != 0x9e3779b97f4a7c15",
    ]
)


def test_the_glob_finds_the_shipped_profiles():
    assert {"build", "pre-auth", "session", "sftp-worker"} <= {path.stem for path in SHIPPED}


@each_arch
@pytest.mark.parametrize("restrictions", [(), RESTRICTIONS], ids=["alone", "restricted"])
@pytest.mark.parametrize("path", [*SHIPPED, PODMAN], ids=lambda path: path.name)
def test_profile_equals_its_rules(path, restrictions, arch):
    loaded = load_profile(str(path))
    assert counterexample(layers_of(loaded, arch, restrictions), compile_policy(loaded, arch, restrictions)) is None


@each_arch
@pytest.mark.parametrize("seed", range(6))
def test_random_layers_equal_their_rules(seed, arch):
    random = Random(seed)
    layers = [generate.rule_set(random, arch, rules=8) for _ in range(1 + seed % 2)]
    assert counterexample(layers, bpf.encode(compile_rules(layers))) is None


def test_program_with_long_jumps_equals_its_rules():
    values = ", ".join(str(3 * value) for value in range(300))
    lines = [f"allow read if arg0 in {values}", f"log write if arg0 in {values} and arg2 > 9", "trap mmap if arg2 > 1"]
    layers = layers_of(policy(*lines), X86_64)
    program = compile_rules(layers)
    assert any(instruction.code == bpf.JA for instruction in program)
    assert counterexample(layers, bpf.encode(program)) is None


@each_arch
def test_planted_wrong_jump_fails_the_proof(arch):
    layers = layers_of(load_profile(str(PODMAN)), arch)
    program = compile_rules(layers)
    rules = of_layers(layers)
    jumps = [at for at, instruction in enumerate(program) if instruction.code in bpf.CONDITIONAL]
    assert len(jumps) > 40
    for at in jumps:
        wrong = [*program[:at], program[at]._replace(jt=program[at].jf), *program[at + 1 :]]
        call = find(rules != of_program(bpf.encode(wrong)))
        assert call is not None, at
        assert simulate(wrong, call).action != decide_all(layers, call).action
