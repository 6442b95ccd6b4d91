"""Reads OCI seccomp JSON, as for a container with no capabilities, and decides as libseccomp does."""

import errno
import json
import os
import re
from typing import Any

from cage_svc.seccomp import actions
from cage_svc.seccomp.arch import SYSCALL_NAMES, Arch
from cage_svc.seccomp.overlap import NOTHING, Sets
from cage_svc.seccomp.rules import ARGUMENTS, QUAD, Condition, Rule, RuleSet, Tally
from cagework_core.errors import BadInput
from cagework_core.text import quote, show, suggest
from cagework_core.values.policy import Source

_Object = dict[str, Any]

_ACTIONS = {
    "SCMP_ACT_ALLOW": actions.ALLOW,
    "SCMP_ACT_LOG": actions.LOG,
    "SCMP_ACT_ERRNO": actions.ERRNO,
    "SCMP_ACT_TRAP": actions.TRAP,
    "SCMP_ACT_KILL": actions.KILL_THREAD,
    "SCMP_ACT_KILL_THREAD": actions.KILL_THREAD,
    "SCMP_ACT_KILL_PROCESS": actions.KILL,
}
_OPERATORS = {
    "SCMP_CMP_EQ": "==",
    "SCMP_CMP_NE": "!=",
    "SCMP_CMP_LT": "<",
    "SCMP_CMP_LE": "<=",
    "SCMP_CMP_GT": ">",
    "SCMP_CMP_GE": ">=",
    "SCMP_CMP_MASKED_EQ": "==",
}
_PROFILE_KEYS = (
    "defaultAction defaultErrnoRet defaultErrno architectures archMap flags listenerPath listenerMetadata syscalls "
    "comment"
)
_ENTRY_KEYS = "names name action errnoRet errno args includes excludes comment"
# A cage covers every thread anyway, turns no mitigation off, and has no listener.
_HARMLESS_FLAGS = [f"SECCOMP_FILTER_FLAG_{name}" for name in ("TSYNC", "SPEC_ALLOW", "WAIT_KILLABLE_RECV")]
_KINDS = {str: "a string", int: "a whole number", list: "a list", dict: "an object"}


def parse_oci(source: Source, arch: Arch, kernel: str | None = None) -> RuleSet:
    """`kernel` is the release that minKernel is compared with. It defaults to the running one."""
    where = show(source.origin)
    try:
        profile = _object(json.loads(source.text, object_pairs_hook=_no_repeats), _PROFILE_KEYS)
        _refuse_flags(profile)
        action = _action(profile, "defaultAction", "defaultErrno")
        default = Rule(action, (), Source(f"default {actions.describe(action)}", f"{source.origin}: defaultAction"))
        reader = _Reader(arch, _release(kernel or os.uname().release), action)
        reader.notes += _idle_errnos(profile, action, "defaultErrno", source.origin)
        for index, entry in enumerate(_field(profile, "syscalls", list)):
            where = f"{show(source.origin)}: syscalls[{index}]"
            reader.add(entry, f"{source.origin}: syscalls[{index}]")
        sets = Sets()
        calls = {}
        for name, rules in reader.rules.items():
            where = f"{show(source.origin)}: {name}"
            calls[arch.numbers[name]] = _in_order(rules, sets)
    except json.JSONDecodeError as error:
        raise BadInput(f"{where}:{error.lineno}: not valid JSON: {error.msg} (column {error.colno})") from None
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    except RecursionError, ValueError:
        raise BadInput(f"{where}: the JSON is nested too deeply, or has a number too long") from None
    if skipped := ", ".join(map(show, sorted(reader.skipped))):
        reader.notes.append(f"{show(source.origin)}: skipped names that neither architecture has: {skipped}")
    return RuleSet(arch, calls, default, default, tuple(reader.notes))


class _Reader:
    def __init__(self, arch: Arch, kernel: tuple[int, ...], default: int) -> None:
        self.rules: dict[str, list[Rule]] = {}
        self.skipped: set[str] = set()
        self.notes: list[str] = []
        self._arch, self._kernel, self._default = arch, kernel, default
        self._tally = Tally()

    def add(self, value: object, origin: str) -> None:
        entry = _object(value, _ENTRY_KEYS)
        names = _strings(entry, "names")
        if name := _field(entry, "name", str):
            if names:
                raise BadInput('an entry has "name" or "names", not both')
            names = [name]
        if not names:
            raise BadInput('the entry has no "names"')
        if not self._applies(entry):
            return
        action = _action(entry, "action", "errno")
        self.notes += _idle_errnos(entry, action, "errno", origin)
        conditions = tuple(map(_condition, _field(entry, "args", list)))
        for name in sorted(set(names) - SYSCALL_NAMES):
            if (clean := name.strip().lower()) in SYSCALL_NAMES:  # Skipping it could drop a refusal.
                raise BadInput(f'unknown system call {quote(name)}. Did you mean "{clean}"?')
            self.skipped.add(name)
        if action == self._default:  # libseccomp rejects such a rule, and runtimes go on without it.
            return
        # libseccomp takes one condition an argument. Given more, runtimes make each condition a rule of its own.
        repeats = len({condition.arg for condition in conditions}) < len(conditions)
        known = [name for name in names if name in self._arch.numbers]
        for together in [(condition,) for condition in conditions] if repeats else [conditions]:
            self._tally.add(len(known), together)
            rule = Rule(action, tuple(sorted(filter(_varies, together))), Source(actions.describe(action), origin))
            for name in known:
                self.rules.setdefault(name, []).append(rule)

    def _applies(self, entry: _Object) -> bool:
        return all(self._tests(entry, "includes")) and not any(self._tests(entry, "excludes"))

    def _tests(self, entry: _Object, key: str) -> list[bool]:
        tests = _object(_field(entry, key, dict), "arches caps minKernel")
        results = [False for _ in _strings(tests, "caps")]
        if arches := _strings(tests, "arches"):
            results.append(self._arch.oci_name in arches)
        if least := _field(tests, "minKernel", str):
            results.append(self._kernel >= _release(least))
        return results


def _in_order(rules: list[Rule], sets: Sets) -> tuple[Rule, ...]:
    """In libseccomp the first rule without conditions overrides all others, wherever it stands."""
    for rule in rules:
        if not rule.conditions:
            return (rule,)
    matched = dict.fromkeys((rule.action for rule in rules), NOTHING)
    if len(matched) > 1:
        anything = NOTHING
        for rule in rules:
            matched[rule.action] = sets.either(sets.matching(rule.conditions), matched[rule.action])
        for members in matched.values():
            if (shared := sets.both(members, anything)) != NOTHING:
                raise _ambiguity(rules, sets.example(shared))
            anything = sets.either(members, anything)
    # The order now has no meaning, and this one brings together the rules that can share tests.
    return tuple(sorted(rules, key=lambda rule: [(-each.arg, each) for each in rule.conditions]))


def _ambiguity(rules: list[Rule], args: tuple[int, ...]) -> BadInput:
    matching = {rule.action: rule for rule in rules if all(each.holds(args) for each in rule.conditions)}
    entries = " and ".join(f"{origin.rpartition(' ')[2]} ({text})" for _, _, (text, origin) in matching.values())
    return BadInput(
        f"{entries} match the same arguments ({', '.join(map(hex, args))}), and the format does not say which "
        "decides. Make their conditions exclusive"
    )


def _varies(condition: Condition) -> bool:
    """libseccomp drops a test with an empty mask, which can leave a rule without conditions."""
    return condition.mask != 0


def _condition(value: object) -> Condition:
    arg = _object(value, "index value valueTwo op comment")
    op = _field(arg, "op", str)
    if op not in _OPERATORS:
        raise BadInput(f'unknown "op" {quote(op)}.{suggest(op, _OPERATORS)}')
    index = _number(arg, "index", ARGUMENTS - 1)
    first, second = _number(arg, "value", QUAD), _number(arg, "valueTwo", QUAD)
    if op == "SCMP_CMP_MASKED_EQ":
        return Condition(index, first, "==", (second & first,))
    return Condition(index, QUAD, _OPERATORS[op], (first,))


def _action(holder: _Object, key: str, errno_key: str) -> int:
    word = _field(holder, key, str)
    if not word:
        raise BadInput(f'"{key}" is missing')
    if word in ("SCMP_ACT_NOTIFY", "SCMP_ACT_TRACE"):
        raise BadInput(f"{word} cannot be honoured: a cage has no supervisor to hand calls to")
    if word not in _ACTIONS:
        raise BadInput(f'unknown "{key}" {quote(word)}.{suggest(word, _ACTIONS)}')
    if _ACTIONS[word] != actions.ERRNO:
        return _ACTIONS[word]
    if name := _field(holder, errno_key, str):
        return actions.errno_action(name)
    given = holder.get(f"{errno_key}Ret") is not None
    return actions.ERRNO | (_number(holder, f"{errno_key}Ret", actions.MAX_ERRNO) if given else errno.EPERM)


def _idle_errnos(holder: _Object, action: int, errno_key: str, origin: str) -> list[str]:
    """Docker passes over these, so they are no error. The specification makes them one, and they may mean a refusal."""
    idle = [key for key in (errno_key, f"{errno_key}Ret") if holder.get(key) is not None and actions.permits(action)]
    return [f'{show(origin)}: "{key}" has no effect, and the calls go ahead' for key in idle[:1]]


def _refuse_flags(profile: _Object) -> None:
    for flag in _strings(profile, "flags"):
        if flag not in _HARMLESS_FLAGS:
            raise BadInput(f"the flag {quote(flag)} cannot be honoured: it is no part of a compiled filter")


def _release(text: str) -> tuple[int, ...]:
    if not (match := re.match(r"[0-9]{1,4}(\.[0-9]{1,4}){1,2}", text)):
        raise BadInput(f'"minKernel" must look like "4.8", not {quote(text)}')
    return (*map(int, match[0].split(".")), 0)[:3]


def _no_repeats(pairs: list[tuple[str, Any]]) -> _Object:
    found: _Object = {}
    for key, value in pairs:
        if key in found:
            raise BadInput(f"the key {quote(key)} stands twice in one object")
        found[key] = value
    return found


def _object(value: object, keys: str) -> _Object:
    """An unknown key is refused, because a misspelt "args" or "includes" would widen its rule."""
    if not isinstance(value, dict):
        raise BadInput(f"expected an object with keys such as {quote(keys.split()[0])}")
    for key in value:
        if key not in keys.split():
            raise BadInput(f"unknown key {quote(key)}.{suggest(key, keys.split())}")
    return value


def _field[T](holder: _Object, key: str, kind: type[T]) -> T:
    """As in Go, which defines the format, a field that is absent or null is empty or zero."""
    value = holder.get(key)
    if value is None:
        return kind()
    if type(value) is not kind:
        raise BadInput(f'"{key}" must be {_KINDS[kind]}')
    return value


def _strings(holder: _Object, key: str) -> list[str]:
    values = _field(holder, key, list)
    if not all(isinstance(value, str) for value in values):
        raise BadInput(f'"{key}" must be a list of strings')
    return values


def _number(holder: _Object, key: str, greatest: int) -> int:
    value = _field(holder, key, int)
    if not 0 <= value <= greatest:
        raise BadInput(f'"{key}" must be from 0 to {greatest}')
    return value
