"""Rules for one architecture, and their meaning. `decide` is the specification that compiled programs must equal."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cage_svc.seccomp import actions
from cage_svc.seccomp.arch import NO_CALL, X32_BIT, Arch
from cagework_core.errors import BadInput
from cagework_core.values.policy import Source

WORD = 0xFFFFFFFF
QUAD = 0xFFFFFFFFFFFFFFFF
ARGUMENTS = 6

# Compiling takes time about linear in these, so they bound it.
MAX_TERMS = 20_000
MAX_CONDITIONS = 16

OPERATORS: dict[str, Callable[[int, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Condition(NamedTuple):
    """`(args[arg] & mask) op value`, unsigned. With several values, == means any of them and != none of them."""

    arg: int
    mask: int
    op: str
    values: tuple[int, ...]

    def holds(self, args: Sequence[int]) -> bool:
        results = (OPERATORS[self.op](args[self.arg] & self.mask, value) for value in self.values)
        return any(results) if self.op == "==" else all(results)


class Rule(NamedTuple):
    action: int
    conditions: tuple[Condition, ...]
    source: Source


class RuleSet(NamedTuple):
    arch: Arch
    calls: dict[int, tuple[Rule, ...]]  # By number. The first rule that matches decides.
    default: Rule
    unknown: Rule  # For numbers that the table lacks.
    notes: tuple[str, ...] = ()


class Call(NamedTuple):
    """What the kernel shows to a filter."""

    arch: int
    number: int
    args: tuple[int, ...] = (0,) * ARGUMENTS


FOREIGN = Rule(actions.KILL, (), Source("calls of another architecture or ABI are killed", "built in"))


def decide(rules: RuleSet, call: Call) -> Rule:
    arch = rules.arch
    if call.arch != arch.audit or (arch.has_x32 and X32_BIT <= call.number < NO_CALL):
        return FOREIGN
    if call.number not in arch.numbers.values():
        return rules.unknown
    for rule in rules.calls.get(call.number, ()):
        if all(condition.holds(call.args) for condition in rule.conditions):
            return rule
    return rules.default


def decide_all(layers: Sequence[RuleSet], call: Call) -> Rule:
    """The rule that decides when every layer has its say."""
    strictest, *others = (decide(layer, call) for layer in layers)
    for rule in others:
        if actions.stricter(strictest.action, rule.action) != strictest.action:
            strictest = rule
    return strictest


class Tally:
    """Counts rules as they are read, so that an absurd input is refused before any work is spent on it."""

    def __init__(self) -> None:
        self._terms = 0

    def add(self, calls: int, conditions: Sequence[Condition]) -> None:
        if len(conditions) > MAX_CONDITIONS:
            raise BadInput(f"the rule has {len(conditions)} conditions, and the limit is {MAX_CONDITIONS}")
        self._terms += calls * max(1, sum(len(condition.values) for condition in conditions))
        if self._terms > MAX_TERMS:
            raise BadInput(
                f"the rules so far make {self._terms:,} comparisons, and the limit is {MAX_TERMS:,} "
                "(a filter holds 4,096 instructions)"
            )
