"""Reads `syscall` lines. Where several lines match a call, the last one decides."""

import errno
from collections.abc import Sequence

from cage_svc.seccomp import actions
from cage_svc.seccomp.arch import SYSCALL_NAMES, Arch, argument_width
from cage_svc.seccomp.conditions import parse_condition
from cage_svc.seccomp.groups import GROUPS
from cage_svc.seccomp.rules import ARGUMENTS, Condition, Rule, RuleSet, Tally
from cagework_core.errors import BadInput
from cagework_core.text import quote, show, suggest
from cagework_core.values.policy import Source


def closed(arch: Arch) -> RuleSet:
    """Where a policy starts. libc tries new calls first, and falls back only on ENOSYS."""
    default = Rule(actions.KILL, (), Source("default kill", "built in"))
    unknown = Rule(actions.ERRNO | errno.ENOSYS, (), Source("calls that the table lacks get ENOSYS", "built in"))
    return RuleSet(arch, {}, default, unknown)


def unrestricted(arch: Arch) -> RuleSet:
    """Where a layer of restrictions starts: it has no say on what it does not name."""
    allow = Rule(actions.ALLOW, (), Source("default allow", "built in"))
    return RuleSet(arch, {}, allow, allow)


def parse_lines(lines: Sequence[Source], base: RuleSet) -> RuleSet:
    """The rules of `base`, overridden by these lines."""
    added: dict[int, list[Rule]] = {}
    default = base.default
    tally = Tally()
    for line in lines:
        try:
            words = line.text.partition("#")[0].lower().split()
            if words[:1] == ["default"]:
                default = Rule(_default(words[1:]), (), line)
                continue
            action, rest = _action(words)
            for name, conditions in _clauses(rest, base.arch, tally):
                added.setdefault(base.arch.numbers[name], []).append(Rule(action, conditions, line))
        except BadInput as error:
            raise BadInput(f"{show(line.origin)}: {error}") from None
    calls = {number: (*reversed(rules), *base.calls.get(number, ())) for number, rules in added.items()}
    return base._replace(calls=base.calls | calls, default=default)


def _default(words: list[str]) -> int:
    action, rest = _action(words)
    if rest:
        raise BadInput(f"a default takes only an action, and {quote(rest[0])} follows it")
    return action


def _action(words: list[str]) -> tuple[int, list[str]]:
    verb = words[0] if words else ""
    if verb in actions.BY_WORD:
        return actions.BY_WORD[verb], words[1:]
    if verb != "errno":
        hint = suggest(verb, [*actions.BY_WORD, "errno", "default"])
        choices = " The actions are allow, log, errno NAME, trap, kill and kill-thread."
        raise BadInput(f"unknown action {quote(verb)}.{hint or choices}")
    return actions.errno_action("".join(words[1:2]).upper()), words[2:]


def _split(words: list[str], keyword: str, needs: str) -> tuple[list[str], list[str]]:
    if keyword not in words:
        return words, []
    at = words.index(keyword)
    if at == len(words) - 1:
        raise BadInput(f'"{keyword}" needs {needs} after it')
    return words[:at], words[at + 1 :]


def _clauses(words: list[str], arch: Arch, tally: Tally) -> list[tuple[str, tuple[Condition, ...]]]:
    """Each call of this architecture that the line names, with the conditions at that call's widths."""
    subjects, tests = _split(words, "if", "a condition")
    included, excluded = _split(" ".join(subjects).replace(",", " ").split(), "except", "a name")
    if not included:
        raise BadInput("the rule names no system call")
    if not (names := _expand(included) - _expand(excluded)):
        raise BadInput('"except" leaves no system call')
    texts = " ".join(tests).split(" and ") if tests else []
    parsed: dict[tuple[int | None, ...], tuple[Condition, ...]] = {}
    clauses = []
    for name in sorted(names & arch.numbers.keys()):
        widths = tuple(argument_width(name, index) for index in range(ARGUMENTS if texts else 0))
        if widths not in parsed:
            parsed[widths] = tuple(parse_condition(text, name, arch) for text in texts)
        tally.add(1, parsed[widths])
        clauses.append((name, parsed[widths]))
    return clauses


def _expand(words: list[str]) -> set[str]:
    names: set[str] = set()
    for word in dict.fromkeys(words):
        if word in SYSCALL_NAMES:
            names.add(word)
        elif word[0] == "@" and word[1:] in GROUPS:
            names.update(GROUPS[word[1:]])
        else:
            hint = suggest(word, [*SYSCALL_NAMES, *(f"@{group}" for group in GROUPS)])
            raise BadInput(f"unknown {'group' if word[0] == '@' else 'system call'} {quote(word)}.{hint}")
    return names
