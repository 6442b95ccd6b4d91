"""The compiler's proof, for the programs that are really installed: restricted, widened, and with their password."""

import pytest
import z3

from cage_svc.apply import with_password
from cage_svc.plan import plan_worker
from cage_svc.seccomp import actions, bpf
from cage_svc.seccomp.arch import AARCH64, native
from cage_svc.seccomp.compiler import compile_rules, layers_of
from cage_svc.worker import filters
from cage_svc.worker.restrictions import LAUNCH, PLACEHOLDER, restrictions_for
from cagework_core.errors import Unsupported
from cagework_core.values.policy import Network, Policy, Source
from policy_svc.api import load_profile, widen_for_loader
from tests.seccomp import proof
from tests.support.command import cagework

PROFILES = ("pre-auth", "sftp-worker", "session")
PASSWORD = 0xFEDC_BA98_0123_4567


def with_own_password(layers):
    """The rules as they would be if the password had been written into them."""
    execve = layers[0].arch.numbers["execve"]
    first, *others = layers[0].calls[execve]
    assert (first.source, first.conditions[0].values) == (LAUNCH, (PLACEHOLDER,))
    first = first._replace(conditions=(first.conditions[0]._replace(values=(PASSWORD,)),))
    return [layers[0]._replace(calls=layers[0].calls | {execve: (first, *others)}), *layers[1:]]


@pytest.mark.parametrize(
    ("network", "abi", "watched"), [(Network.NONE, 11, False), (Network.HOST, 6, False), (Network.LOOPBACK, 7, True)]
)
@pytest.mark.parametrize("profile", PROFILES)
def test_a_launched_program_equals_its_rules(profile, network, abi, watched):
    policy = widen_for_loader(load_profile(profile))._replace(network=network)
    plan = plan_worker(policy, abi, watched=watched)
    layers = filters.worker_layers(policy, restrictions_for(network, abi, watched=watched), launched=True)
    installed = with_password(plan.program, plan.password_at, PASSWORD)
    assert proof.counterexample(with_own_password(layers), installed) is None
    assert (proof.counterexample(layers, installed) is None) == (profile == "session")  # It allows any execve.


@pytest.mark.parametrize("profile", PROFILES)
def test_a_launched_program_equals_its_rules_on_aarch64(profile):
    restrictions = restrictions_for(Network.NONE, 11, watched=False)
    layers = filters.worker_layers(widen_for_loader(load_profile(profile)), restrictions, launched=True, arch=AARCH64)
    program = compile_rules(layers)
    installed = with_password(bpf.encode(program), filters.find_password(program), PASSWORD)
    assert proof.counterexample(with_own_password(layers), installed) is None


@pytest.mark.parametrize("profile", PROFILES)
def test_the_program_of_confine_equals_its_rules_and_allows_nothing_beyond_the_profile(profile):
    policy = load_profile(profile)
    program = plan_worker(policy, 11, launched=False).program
    layers = filters.worker_layers(policy, restrictions_for(Network.NONE, 11, watched=False), launched=False)
    assert proof.counterexample(layers, program) is None
    allowed, by_profile = (
        proof.of_program(program) == actions.ALLOW,
        proof.of_layers(layers_of(policy)) == actions.ALLOW,
    )
    assert proof.find(z3.And(allowed, z3.Not(by_profile))) is None


def test_the_widening_of_pre_auth_is_these_calls_and_no_other():
    policy = load_profile("pre-auth")
    launched = proof.of_program(plan_worker(widen_for_loader(policy), 11).program)
    wider = z3.And(launched == actions.ALLOW, proof.of_layers(layers_of(policy)) != actions.ALLOW)
    names = {"execve", "open", "openat", "stat", "newfstatat", "readlink", "readlinkat", "access", "faccessat"}
    numbers = [native().numbers[name] for name in names & native().numbers.keys()]
    assert proof.find(wider) is not None
    assert proof.find(z3.And(wider, *(number != proof.NUMBER for number in numbers))) is None


def test_seccomp_show_displays_the_widening():
    plain, widened = (cagework("seccomp", "show", "pre-auth", *more).stdout for more in ([], ["--spawn"]))
    assert "Added at spawn:\n  allow open if" in widened
    assert "the launch's one execve" in widened
    assert "execve" not in plain
    assert cagework("seccomp", "eval", "--spawn", "pre-auth", "openat").stdout.startswith("allow")


@pytest.mark.parametrize(
    ("call", "abi", "feature"), [("truncate", 2, "truncate"), ("connect", 3, "tcp"), ("kill", 5, "scopes")]
)
def test_a_call_brings_the_need_for_the_feature_that_guards_it(call, abi, feature):
    policy = load_profile("pre-auth")
    plan_worker(policy, abi)
    wider = Policy(syscalls=(*policy.syscalls, Source(f"allow {call}")))
    plan_worker(wider, abi + 1)
    with pytest.raises(Unsupported, match=f"needs {feature} .*has Landlock ABI {abi}"):
        plan_worker(wider, abi)
