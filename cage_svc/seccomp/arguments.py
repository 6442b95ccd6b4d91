"""Compiles the rules of one system call into tests of its arguments.

There are two ways. Trying rules in turn, with neighbours that test one argument sharing a switch, grows only with
the number of conditions, but may test an argument again. Splitting all rules by each argument tests nothing twice,
but can grow exponentially. The second is tried on a small budget, and kept if it is neither longer nor deeper.
"""

import heapq
from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from itertools import combinations, groupby
from typing import NamedTuple

from cage_svc.seccomp.assemble import length
from cage_svc.seccomp.graph import Graph
from cage_svc.seccomp.rules import ARGUMENTS, Condition
from cage_svc.seccomp.shortcuts import take_shortcuts
from cage_svc.seccomp.switch import Step, switch_on_argument

Span = tuple[int, int]  # From the first value up to, and without, the second.
Spans = tuple[Span, ...]  # Ascending and apart.
Key = tuple[int, int]  # An argument and a mask.

_SPLIT_ROWS = 32
_SPLIT_BUDGET = 24  # Steps for each condition.


class Row(NamedTuple):
    tests: tuple[tuple[Key, Spans], ...]  # Sorted, with one for each key.
    target: int


def decide_by_arguments(graph: Graph, cases: Iterable[tuple[Sequence[Condition], int]], fallback: int) -> int:
    """A node that goes to the target of the first case whose conditions all hold, or else to the fallback."""
    every = (Row(_tests(conditions), target) for conditions, target in cases)
    rows, fallback = _trim([row for row in dict.fromkeys(every) if all(spans for _, spans in row.tests)], fallback)
    in_turn = take_shortcuts(graph, _in_turn(graph, rows, fallback))
    if not 1 < len(rows) <= _SPLIT_ROWS:
        return in_turn
    try:
        split = _Splitter(graph, _SPLIT_BUDGET * sum(len(row.tests) for row in rows)).split(rows, fallback)
    except _OverBudget:
        return in_turn
    split = take_shortcuts(graph, split)
    no_longer = length(graph, split) <= length(graph, in_turn)
    return split if no_longer and graph.heights[split] <= graph.heights[in_turn] else in_turn


def _tests(conditions: Sequence[Condition]) -> tuple[tuple[Key, Spans], ...]:
    failing: dict[Key, list[Span]] = {}
    for condition in conditions:
        failing.setdefault((condition.arg, condition.mask), []).extend(_failing(condition))
    return tuple(sorted((key, _gaps(spans, key[1] + 1)) for key, spans in failing.items()))


def _failing(condition: Condition) -> Sequence[Span]:
    end = condition.mask + 1
    points = [(value, value + 1) for value in condition.values]
    value = condition.values[0]
    if condition.op in ("==", "!="):
        return _gaps(points, end) if condition.op == "==" else points
    return [{"<": (value, end), "<=": (value + 1, end), ">": (0, value + 1), ">=": (0, value)}[condition.op]]


def _gaps(spans: Iterable[Span], end: int) -> Spans:
    """What the spans leave of the values below `end`."""
    gaps = []
    covered = 0
    for start, stop in sorted([*spans, (end, end)]):
        if covered < start <= end:
            gaps.append((covered, start))
        covered = max(covered, stop)
    return tuple(gaps)


def _trim(rows: Sequence[Row], fallback: int) -> tuple[list[Row], int]:
    """Drops the rows that change nothing. A call that is always allowed must test no argument, to stay cached."""
    kept = []
    for row in rows:
        if not row.tests:
            fallback = row.target
            break
        kept.append(row)
    while kept and kept[-1].target == fallback:
        kept.pop()
    return kept, fallback


class _Group:
    """Neighbouring rows that can share one switch without any of them being compiled twice."""

    def __init__(self, key: Key) -> None:
        self.key = key
        self.decided: list[tuple[Spans, int]] = []  # Leading rows with nothing more to test. They may overlap.
        self.branches: dict[Spans, list[Row]] = {}  # What is left of the others. These never overlap.
        self._taken: list[Span] = []

    def take(self, row: Row) -> bool:
        key, spans = row.tests[0]
        if key != self.key:
            return False
        if len(row.tests) == 1 and not self.branches:
            self.decided.append((spans, row.target))
            return True
        if spans not in self.branches:
            if any(map(self._overlaps, spans)):
                return False
            for span in spans:
                insort(self._taken, span)
        self.branches.setdefault(spans, []).append(Row(row.tests[1:], row.target))
        return True

    def _overlaps(self, span: Span) -> bool:
        before = bisect_left(self._taken, (span[1], 0))
        return before > 0 and self._taken[before - 1][1] > span[0]


def _in_turn(graph: Graph, rows: Sequence[Row], fallback: int) -> int:
    rows, fallback = _trim(rows, fallback)
    groups: list[_Group] = []
    for _, alike in groupby(rows, key=lambda row: row.target):
        # Neighbours with one target can be tried in any order.
        for row in sorted(_essential(alike), key=_place):
            while not (groups and groups[-1].take(row)):
                groups.append(_Group(row.tests[0][0]))
    for group in reversed(groups):
        branches = [(spans, _in_turn(graph, rest, fallback)) for spans, rest in group.branches.items()]
        fallback = switch_on_argument(graph, *group.key, _steps([*group.decided, *branches], fallback))
    return fallback


def _essential(rows: Iterable[Row]) -> list[Row]:
    """Of rows with one target, those that do not merely add tests to another."""
    by_tests = {row.tests: row for row in rows}
    return [
        row
        for tests, row in by_tests.items()
        if len(tests) > ARGUMENTS  # It would have too many subsets to try.
        or not any(fewer in by_tests for size in range(1, len(tests)) for fewer in combinations(tests, size))
    ]


def _place(row: Row) -> tuple[object, ...]:
    """Rows that begin with one key come together, so that they share its tests.

    Those that it decides come first. Then come those that test one high word, the narrower before the wider.
    """
    (arg, mask), spans = row.tests[0]
    edge = spans[0][0] or spans[0][1]
    return -arg, mask, len(row.tests) > 1, -(edge >> 32), sum(stop - start for start, stop in spans), row.tests


def _steps(cases: Sequence[tuple[Spans, int]], fallback: int) -> list[Step]:
    """For each value, the target of the first case that has it."""
    opening: dict[int, list[tuple[int, int, int]]] = {0: []}
    for rank, (spans, target) in enumerate(cases):
        for start, stop in spans:
            opening.setdefault(start, []).append((rank, stop, target))
            opening.setdefault(stop, [])
    active: list[tuple[int, int, int]] = []
    steps = []
    for value in sorted(opening):
        for case in opening[value]:
            heapq.heappush(active, case)
        while active and active[0][1] <= value:
            heapq.heappop(active)
        steps.append((value, active[0][2] if active else fallback))
    return steps


class _OverBudget(Exception):
    pass


class _Splitter:
    def __init__(self, graph: Graph, budget: int) -> None:
        self._graph = graph
        self._budget = budget
        self._done: dict[tuple[tuple[Row, ...], int], int] = {}

    def split(self, rows: Sequence[Row], fallback: int) -> int:
        rows, fallback = _trim(rows, fallback)
        if not rows:
            return fallback
        problem = tuple(rows), fallback
        if problem not in self._done:
            self._done[problem] = self._switch(rows, fallback)
        return self._done[problem]

    def _switch(self, rows: Sequence[Row], fallback: int) -> int:
        key = min(row.tests[0][0] for row in rows)
        edges = {0}.union(*(span for row in rows if row.tests[0][0] == key for span in row.tests[0][1]))
        self._budget -= len(rows) * len(edges)
        if self._budget < 0:
            raise _OverBudget
        steps = []
        for value in sorted(edges):
            left = []
            for row in rows:
                if row.tests[0][0] != key:
                    left.append(row)
                elif any(start <= value < stop for start, stop in row.tests[0][1]):
                    left.append(Row(row.tests[1:], row.target))
            steps.append((value, self.split(left, fallback)))
        return switch_on_argument(self._graph, *key, steps)
