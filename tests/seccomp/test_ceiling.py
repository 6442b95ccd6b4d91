"""Whether one policy allows what another refuses."""

from random import Random

import pytest
import z3

from cage_svc.seccomp import actions, overlap
from cage_svc.seccomp.arch import X86_64
from cage_svc.seccomp.ceiling import find_excess
from cage_svc.seccomp.compiler import rules_of
from cage_svc.seccomp.language import closed
from cage_svc.seccomp.rules import Rule
from cagework_core.errors import BadInput
from cagework_core.values.policy import Policy, Source
from tests.seccomp import generate, proof
from tests.seccomp.helpers import oci, policy, sources

CEILING = rules_of(Policy(syscalls=sources(["allow @io ioctl", "kill ioctl if arg1 == TIOCSTI"], "host.policy")))


def test_a_narrower_policy_fits():
    lines = ["default errno EPERM", "log read", "allow ioctl if arg1 & 0xff00 != 0x5400"]
    assert find_excess(rules_of(policy(*lines)), CEILING) is None
    assert find_excess(CEILING, CEILING) is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("log mount", 'test.policy:1: "log mount" allows mount, which built in refuses'),
        ("allow ioctl if arg1 > 9", "allows ioctl with arg1 = 0x5412, which host.policy:2 refuses"),
    ],
)
def test_the_offending_rule_is_named(line, message):
    assert message in str(find_excess(rules_of(policy(line)), CEILING))


def test_unknown_numbers_count():
    excess = find_excess(rules_of(oci({"defaultAction": "SCMP_ACT_ALLOW"})), rules_of(policy("default allow")))
    assert excess.syscall == "calls that the table lacks"


def test_giving_up_is_a_refusal(monkeypatch):
    monkeypatch.setattr(overlap, "MAX_STEPS", 10)
    with pytest.raises(BadInput, match=r"test\.policy:1: for ioctl, the conditions are too intricate"):
        find_excess(rules_of(policy("allow ioctl if arg1 == 1")), CEILING)


def test_answers_agree_with_z3():
    def rule(random):
        conditions = tuple(generate.condition(random, 2) for _ in range(random.randint(1, 2)))
        return Rule(random.choice([actions.ALLOW, actions.LOG, actions.TRAP]), conditions, Source("random"))

    def permitted(rules):
        result = z3.BoolVal(False)
        for each in reversed(rules):
            result = z3.If(z3.And([*map(proof.holds, each.conditions)]), actions.permits(each.action), result)
        return result

    outcomes = set()
    for random in map(Random, range(80)):
        theirs = tuple(rule(random) for _ in range(3))
        ours = (rule(random), *random.sample(theirs, 2))
        excess = find_excess(*(closed(X86_64)._replace(calls={0: rules}) for rules in (ours, theirs)))
        assert (excess is None) == (proof.find(z3.And(permitted(ours), z3.Not(permitted(theirs)))) is None)
        if excess:
            assert actions.permits(excess.allowed_by.action)
            assert not actions.permits(excess.refused_by.action)
        outcomes.add(excess is None)
    assert outcomes == {True, False}
