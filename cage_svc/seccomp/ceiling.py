"""Whether one set of rules lets through a call that another refuses."""

from typing import NamedTuple

from cage_svc.seccomp import actions
from cage_svc.seccomp.overlap import NOTHING, Sets
from cage_svc.seccomp.rules import Call, Rule, RuleSet, decide
from cagework_core.errors import BadInput
from cagework_core.text import quote, show


class Excess(NamedTuple):
    """One call that shows the difference."""

    syscall: str
    call: Call
    allowed_by: Rule
    refused_by: Rule

    def __str__(self) -> str:
        args = ", ".join(f"arg{index} = {value:#x}" for index, value in enumerate(self.call.args) if value)
        text, origin = self.allowed_by.source
        return (
            f"{show(origin)}: {quote(text)} allows {self.syscall}{args and ' with '}{args}, "
            f"which {show(self.refused_by.source.origin)} refuses"
        )


def find_excess(rules: RuleSet, ceiling: RuleSet) -> Excess | None:
    """A call that `rules` permits and `ceiling` does not. The answer is exact: None means that there is none."""
    sets = Sets()
    names = rules.arch.names()
    unknown = max(names) + 1
    for number in [*sorted(names), unknown]:
        name = names.get(number, "calls that the table lacks")
        ours, theirs = (
            (*each.calls.get(number, ()), each.unknown if number == unknown else each.default)
            for each in (rules, ceiling)
        )
        if ours == theirs:
            continue
        try:
            permitted = sets.answered(ours, actions.permits)
            beyond = sets.both(permitted, sets.answered(theirs, lambda action: not actions.permits(action)))
        except BadInput as error:
            raise BadInput(f"{show(ours[0].source.origin)}: for {name}, {error}") from None
        if beyond != NOTHING:
            call = Call(rules.arch.audit, number, sets.example(beyond))
            return Excess(name, call, decide(rules, call), decide(ceiling, call))
    return None
