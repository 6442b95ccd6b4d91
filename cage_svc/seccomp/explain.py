"""What a filter does, for people: as a whole, and for one call."""

import textwrap
from collections.abc import Iterator, Sequence

from cage_svc.seccomp import actions, bpf
from cage_svc.seccomp.arch import SYSCALL_NAMES, Arch
from cage_svc.seccomp.conditions import parse_value, unsigned
from cage_svc.seccomp.disassemble import disassemble
from cage_svc.seccomp.rules import ARGUMENTS, QUAD, WORD, Call, Condition, Rule, RuleSet, decide_all
from cage_svc.seccomp.simulate import simulate
from cagework_core.errors import BadInput
from cagework_core.text import quote, show, suggest


def explain_filter(layers: Sequence[RuleSet], program: bpf.Program) -> Iterator[str]:
    arch = layers[0].arch
    cached = sum(simulate(program, Call(arch.audit, number)).cached for number in arch.numbers.values())
    yield (
        f"{arch.name}: {len(program)} instructions, at most {bpf.worst_path(program)} for one call. "
        f"Calls that are always allowed, and skip the filter: {cached}."
    )
    yield from ("", "Rules (for each call, the first that matches):", *_rules(layers[0]))
    for layer in layers[1:]:
        if layer.calls:
            yield from ("", "Restrictions (the stricter answer counts):", *_rules(layer))
    yield from ("", "Program:", *disassemble(program, arch))


def _rules(rules: RuleSet) -> Iterator[str]:
    plain: dict[int, list[str]] = {}
    conditional = []
    for name, number in sorted(rules.arch.numbers.items()):
        listed = (*rules.calls.get(number, ()), rules.default)
        live = listed[: 1 + [bool(rule.conditions) for rule in listed].index(False)]
        if len(live) > 1:
            conditional += [f"  {name}:", *(f"    {_rule(rule)}" for rule in live)]
        elif live[0] is not rules.default:
            plain.setdefault(live[0].action, []).append(name)
    for action, names in sorted(plain.items()):
        text = f"{actions.describe(action)}: {' '.join(names)}"
        yield from textwrap.wrap(text, 100, initial_indent="  ", subsequent_indent="    ")
    yield from conditional
    yield f"  other calls: {actions.describe(rules.default.action)}"
    yield f"  unknown numbers: {actions.describe(rules.unknown.action)}"


def _rule(rule: Rule) -> str:
    when = f"if {' and '.join(map(_condition, rule.conditions))}" if rule.conditions else "otherwise"
    return f"{actions.describe(rule.action)} {when}  # {show(rule.source.origin)}"


def _condition(condition: Condition) -> str:
    arg, mask, op, values = condition
    subject = {WORD: f"arg{arg}:32", QUAD: f"arg{arg}:64"}.get(mask, f"arg{arg} & {mask:#x}")
    if len(values) > 1:
        op = "in" if op == "==" else "not in"
    return f"{subject} {op} {', '.join(map(hex, values))}"


def parse_call(words: Sequence[str], arch: Arch) -> Call:
    """A name or number, then arguments. Those left out are zero."""
    name, *given = words
    if len(given) > ARGUMENTS:
        raise BadInput(f"a system call has at most {ARGUMENTS} arguments, and {len(given)} were given")
    args = [unsigned(parse_value(word, arch), 64) for word in given] + [0] * (ARGUMENTS - len(given))
    return Call(arch.audit, _number(name.lower(), arch), tuple(args))


def _number(name: str, arch: Arch) -> int:
    if name in arch.numbers:
        return arch.numbers[name]
    if name in SYSCALL_NAMES:
        raise BadInput(f"{arch.name} has no system call {quote(name)}")
    if name.lstrip("-")[:1].isdigit():
        return unsigned(parse_value(name, arch), 32)
    raise BadInput(f"unknown system call {quote(name)}.{suggest(name, arch.numbers)}")


def explain_call(layers: Sequence[RuleSet], program: bpf.Program, call: Call) -> Iterator[str]:
    """The compiled program's answer, and the rule behind it."""
    outcome = simulate(program, call)
    text, origin = decide_all(layers, call).source
    yield actions.describe(outcome.action)
    yield f"  rule: {show(origin)}: {show(text)}"
    yield f"  cost: {'none, the kernel caches it' if outcome.cached else f'{outcome.steps} instructions'}"
