"""Turns "these values go here, those go there" into loads and tests."""

from collections.abc import Iterable
from itertools import groupby

from cage_svc.seccomp.bpf import AND, ARGS, JSET, LOAD, NUMBER
from cage_svc.seccomp.graph import Graph
from cage_svc.seccomp.rules import WORD
from cage_svc.seccomp.search import Range, fewest_tests, search_tree, shallow_chains

# From this value on, go to that node. Steps ascend from 0, and of two that start together the later counts.
Step = tuple[int, int]


def switch_on_number(graph: Graph, steps: Iterable[Step], allowance: int) -> int:
    """The allowance is how many tests may be spent on making the search shallow."""
    ranges = _merge_ranges(steps, WORD)
    if len(ranges) == 1:
        return ranges[0].target
    return graph.add(LOAD, NUMBER, search_tree(graph, shallow_chains(graph, ranges, allowance)))


def switch_on_argument(graph: Graph, arg: int, mask: int, steps: list[Step]) -> int:
    """A switch on `args[arg] & mask`: on its high word, and where that does not decide, on its low word."""
    offset = ARGS + 8 * arg
    high_steps = []
    current = steps[0][1]
    for high, within in groupby(steps, key=lambda step: step[0] >> 32):
        low_steps = [(0, current), *((start & WORD, target) for start, target in within)]
        current = low_steps[-1][1]
        high_steps += [(high, _switch_on_word(graph, offset, mask & WORD, low_steps)), (high + 1, current)]
    return _switch_on_word(graph, offset + 4, mask >> 32, high_steps)


def _switch_on_word(graph: Graph, offset: int, mask: int, steps: list[Step]) -> int:
    ranges = _merge_ranges(steps, mask)
    if len(ranges) == 1:
        return ranges[0].target
    if mask != WORD and len(ranges) == 2 and ranges[1].start.bit_count() == 1:
        return graph.add(LOAD, offset, graph.add(JSET, mask & -ranges[1].start, ranges[1].target, ranges[0].target))
    tree = search_tree(graph, fewest_tests(ranges))
    return graph.add(LOAD, offset, tree if mask == WORD else graph.add(AND, mask, tree))


def _merge_ranges(steps: Iterable[Step], mask: int) -> list[Range]:
    """Drops the steps that no masked value can fall in, and joins neighbours with one target."""
    merged: list[Step] = []
    for start, target in {_round_up(start, mask): target for start, target in steps}.items():
        if start <= mask and (not merged or merged[-1][1] != target):
            merged.append((start, target))
    ends = [*(start for start, _ in merged[1:]), mask + 1]
    return [
        Range(start, target, _round_up(start + 1, mask) >= end)
        for (start, target), end in zip(merged, ends, strict=True)
    ]


def _round_up(value: int, mask: int) -> int:
    """The least number from `value` on that has only bits of the mask, or one above the mask if there is none."""
    while value <= mask and (stray := value & ~mask):
        place = stray.bit_length()
        value = (value >> place) + 1 << place
    return value
