"""Exact questions about sets of arguments, answered with binary decision diagrams over their bits."""

from collections.abc import Callable, Iterable, Sequence

from cage_svc.seccomp.rules import ARGUMENTS, OPERATORS, Condition, Rule
from cagework_core.errors import BadInput

NOTHING, EVERYTHING = 0, 1
_BITS = 64 * ARGUMENTS
# Unrelated masks can make a diagram exponential. Real policies take a few thousand steps.
MAX_STEPS = 600_000


class Sets:
    """A set is the index of a node: the bit that it tests, and the sets to go on with if that is 0 or 1."""

    def __init__(self) -> None:
        self._nodes = [(_BITS, NOTHING, NOTHING), (_BITS, EVERYTHING, EVERYTHING)]
        self._known: dict[tuple[int, int, int], int] = {}
        self._chosen: dict[tuple[int, int, int], int] = {}
        self._steps = 0

    def matching(self, conditions: Iterable[Condition]) -> int:
        result = EVERYTHING
        for condition in conditions:
            result = self.both(self._condition(condition), result)
        return result

    def answered(self, rules: Sequence[Rule], wanted: Callable[[int], bool]) -> int:
        """The arguments for which the first rule that matches has a wanted action."""
        result = NOTHING
        for rule in reversed(rules):
            result = self._choose(self.matching(rule.conditions), int(wanted(rule.action)), result)
        return result

    def both(self, first: int, second: int) -> int:
        return self._choose(first, second, NOTHING)

    def either(self, first: int, second: int) -> int:
        return self._choose(first, EVERYTHING, second)

    def example(self, members: int) -> tuple[int, ...]:
        """The least member of a set that is not empty."""
        args = [0] * ARGUMENTS
        while members != EVERYTHING:
            bit, members, if_set = self._nodes[members]
            if members == NOTHING:
                args[bit // 64] |= 1 << 63 - bit % 64
                members = if_set
        return tuple(args)

    def _condition(self, condition: Condition) -> int:
        compare = OPERATORS[condition.op]
        below, equal, above = (int(compare(side, 0)) for side in (-1, 0, 1))
        result = NOTHING if condition.op == "==" else EVERYTHING
        for value in condition.values:
            rest = equal  # The outcome if all higher bits tie.
            for place in range((condition.mask | value).bit_length()):
                clear, set_ = (below, rest) if value >> place & 1 else (rest, above)
                bit = 64 * condition.arg + 63 - place
                rest = self._node(bit, clear, set_ if condition.mask >> place & 1 else clear)
            result = (self.either if condition.op == "==" else self.both)(rest, result)
        return result

    def _node(self, bit: int, clear: int, set_: int) -> int:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise BadInput(f"the conditions are too intricate to compare in {MAX_STEPS:,} steps")
        if clear == set_:
            return clear
        index = self._known.setdefault((bit, clear, set_), len(self._nodes))
        if index == len(self._nodes):
            self._nodes.append((bit, clear, set_))
        return index

    def _choose(self, test: int, inside: int, outside: int) -> int:
        if test == EVERYTHING or inside == outside:
            return inside
        if test == NOTHING:
            return outside
        if (inside, outside) == (EVERYTHING, NOTHING):
            return test
        problem = test, inside, outside
        if problem not in self._chosen:
            nodes = [self._nodes[each] for each in problem]
            bit = min(nodes)[0]
            halves = [node[1:] if node[0] == bit else (each, each) for each, node in zip(problem, nodes, strict=True)]
            (test0, test1), (inside0, inside1), (outside0, outside1) = halves
            clear, set_ = self._choose(test0, inside0, outside0), self._choose(test1, inside1, outside1)
            self._chosen[problem] = self._node(bit, clear, set_)
        return self._chosen[problem]
