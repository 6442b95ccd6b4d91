"""From a policy to a filter: read the rules, build their graph, lay it out, validate it."""

from collections.abc import Sequence

from cage_svc.seccomp import actions, bpf, language
from cage_svc.seccomp.arch import NO_CALL, X32_BIT, Arch, native
from cage_svc.seccomp.arguments import decide_by_arguments
from cage_svc.seccomp.assemble import assemble
from cage_svc.seccomp.graph import Graph
from cage_svc.seccomp.rules import Rule, RuleSet
from cage_svc.seccomp.switch import switch_on_number
from cagework_core.errors import BadInput
from cagework_core.text import show
from cagework_core.values.policy import Policy, Source


def compile_policy(policy: Policy, arch: Arch | None = None, restrictions: Sequence[Source] = ()) -> bytes:
    """The policy's filter as a sock_filter array, for this machine unless told otherwise.

    Restrictions are lines of the same language that form a layer of their own. A call gets the stricter answer of
    the two, so the policy cannot undo them and they cannot loosen it.
    """
    return bpf.encode(compile_rules(layers_of(policy, arch, restrictions), policy.name))


def layers_of(policy: Policy, arch: Arch | None = None, restrictions: Sequence[Source] = ()) -> list[RuleSet]:
    rules = rules_of(policy, arch)
    return [rules, language.parse_lines(restrictions, language.unrestricted(rules.arch))]


def rules_of(policy: Policy, arch: Arch | None = None) -> RuleSet:
    arch = arch or native()
    if policy.oci_profile is not None:
        from cage_svc.seccomp.oci import parse_oci  # It imports json, which most start-ups do without.

        return language.parse_lines(policy.syscalls, parse_oci(policy.oci_profile, arch))
    base = language.closed(arch)
    rules = language.parse_lines(policy.syscalls, base)
    if rules.default is base.default and not any(actions.permits(r.action) for c in rules.calls.values() for r in c):
        raise BadInput(
            f"{_subject(policy.name)} allows no system call. Start from a profile, "
            'or add "syscall allow NAME..." or "syscall default ACTION"'
        )
    return rules


def compile_rules(layers: Sequence[RuleSet], name: str = "") -> bpf.Program:
    """One program that gives each call the strictest answer of the layers, which share an architecture."""
    arch = layers[0].arch
    graph = Graph()
    kill = graph.ret(actions.KILL)
    root = graph.add(bpf.LOAD, bpf.ARCH, graph.add(bpf.JEQ, arch.audit, _by_number(graph, layers, name), kill))
    program = assemble(graph, root)
    if len(program) > bpf.MAX_LENGTH:
        raise _too_long(name, f"{len(program):,}", arch)
    return bpf.validate(program)


def _by_number(graph: Graph, layers: Sequence[RuleSet], name: str) -> int:
    arch = layers[0].arch
    decisions = _Decisions(graph)
    default = decisions.node(tuple((layer.default,) for layer in layers))
    unknown = decisions.node(tuple((layer.unknown,) for layer in layers))
    steps = [(0, unknown)]
    exceptions = 0
    used: set[int] = set()
    for number in sorted(arch.numbers.values()):
        node = decisions.node(tuple((*layer.calls.get(number, ()), layer.default) for layer in layers))
        steps += [(number, node), (number + 1, unknown)]
        exceptions += node != default
        if node not in used:
            used.update(graph.reachable(node))
            if len(used) > 2 * bpf.MAX_LENGTH:  # A near miss is worth an exact count, and this is not.
                raise _too_long(name, f"at least {len(used):,}", arch)
    # What the obvious tree would take, with four calls to a leaf. Ours is never longer, and as low as that permits.
    allowance = exceptions + (exceptions - 1) // 4
    if arch.has_x32:
        steps += [(X32_BIT, graph.ret(actions.KILL)), (NO_CALL, unknown)]
        allowance += 2
    return switch_on_number(graph, steps, allowance)


def _too_long(name: str, length: str, arch: Arch) -> BadInput:
    return BadInput(
        f"{_subject(name)} needs {length} instructions on {arch.name}, and a filter holds {bpf.MAX_LENGTH:,}. "
        "Use ranges or masks in place of lists of values"
    )


def _subject(name: str) -> str:
    return f"{show(name)}: the policy" if name else "the policy"


class _Decisions:
    """Compiles each distinct stack of rules once. In a stack, every layer's rules end with one that always matches."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._done: dict[tuple[tuple[tuple[Rule, ...], ...], int], int] = {}

    def node(self, stack: tuple[tuple[Rule, ...], ...], verdict: int = actions.ALLOW) -> int:
        """`verdict` is the strictest answer of the layers above the stack."""
        if not stack:
            return self._graph.ret(verdict)
        if (node := self._done.get((stack, verdict))) is None:
            rules = stack[-1]
            answers = dict.fromkeys(rule.action for rule in rules)
            below = {action: self.node(stack[:-1], actions.stricter(action, verdict)) for action in answers}
            cases = [(rule.conditions, below[rule.action]) for rule in rules]
            node = self._done[stack, verdict] = decide_by_arguments(self._graph, cases, cases[-1][1])
        return node
