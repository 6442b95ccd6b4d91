"""Short ways to write a policy and to ask about it."""

import json
from pathlib import Path

import policy_svc
from cage_svc.seccomp import actions
from cage_svc.seccomp.arch import X86_64
from cage_svc.seccomp.compiler import compile_rules, layers_of
from cage_svc.seccomp.explain import parse_call
from cage_svc.seccomp.rules import decide_all
from cage_svc.seccomp.simulate import simulate
from cagework_core.values.policy import Policy, Source

PODMAN = Path("/usr/share/containers/seccomp.json")
SHIPPED = sorted(Path(policy_svc.__file__).parent.glob("profiles/*.policy"))


def sources(lines, name="test.policy"):
    return tuple(Source(line, f"{name}:{number}") for number, line in enumerate(lines, 1))


def policy(*lines):
    return Policy(syscalls=sources(lines))


def oci(profile):
    return Policy(oci_profile=Source(profile if isinstance(profile, str) else json.dumps(profile), "test.json"))


def program_of(chosen, arch=X86_64):
    return compile_rules(layers_of(chosen, arch))


def answer(chosen, call, arch=X86_64, restrictions=()):
    """What both the rules and their program answer to a call such as "ioctl 0 TIOCSTI"."""
    layers = layers_of(chosen, arch, sources(restrictions, "cage"))
    parsed = parse_call(call.split(), arch)
    action = simulate(compile_rules(layers), parsed).action
    assert action == decide_all(layers, parsed).action
    return actions.describe(action)
