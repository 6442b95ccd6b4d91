"""Chooses the search tree that sorts one 32-bit word into ranges.

The tree's inner nodes test `>=`. Its leaves are chains: runs of ranges that share one target but for single values,
which are picked out with `==`. One such test does the work of two `>=`, so long chains make a filter short, and
short chains make it shallow.

Depth is reckoned by packing. A subtree of height h takes an aligned block of 2**h slots, blocks are laid left to
right, and what fits in 2**d slots has a tree of height d.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from cage_svc.seccomp.bpf import JEQ, JGE
from cage_svc.seccomp.graph import Graph

# Without a bound, one call with a long test of its arguments would license as long a search for every other call.
LONGEST_CHAIN = 8


class Range(NamedTuple):
    start: int
    target: int
    single: bool


class Chain(NamedTuple):
    ranges: Sequence[Range]
    common: int  # The target of every range that is not picked out.


def fewest_tests(ranges: Sequence[Range]) -> list[Chain]:
    """The chains of the shortest tree.

    Joining two ranges of one target, across single values, saves one test. Joins cannot overlap, so taking
    each as soon as it ends takes the most.
    """
    starts: list[int] = []
    joinable: dict[int, int] = {}  # For a target, where the chain starts that a range of that target could join.
    for index, (_, target, single) in enumerate(ranges):
        if target in joinable:
            start = joinable[target]
            del starts[bisect_left(starts, start) + 1 :]
            joinable = {target: start}
        else:
            starts.append(index)
            if not single:
                joinable = {}
            joinable[target] = index
    return [Chain(ranges[start:end], ranges[start].target) for start, end in pairwise([*starts, len(ranges)])]


class _Prefix(NamedTuple):
    """One way to cut the first ranges into chains."""

    slots: int
    last_start: int
    last_common: int
    tests_before: int


def shallow_chains(graph: Graph, ranges: Sequence[Range], allowance: int) -> list[Chain]:
    """The chains of the lowest tree that has no more tests than the allowance, and of those trees the shortest."""
    # best[n][tests] takes the fewest slots of all ways to cover n ranges with that many tests.
    # The first chain has no `>=` before it, hence the -1.
    best: list[dict[int, _Prefix]] = [{-1: _Prefix(0, 0, 0, 0)}, *({} for _ in ranges)]
    for start in range(len(ranges)):
        front = _undominated(best[start])
        for end, common, cost, height in _chains_from(graph, ranges, start):
            found = best[end]
            for tests, slots in front:
                needed = _pack(slots, height)
                if tests + cost not in found or needed < found[tests + cost].slots:
                    found[tests + cost] = _Prefix(needed, start, common, tests)

    front = _undominated(best[-1])
    allowance = max(allowance, front[0][0])
    _, tests = min(((slots - 1).bit_length(), tests) for tests, slots in front if tests <= allowance)
    chains: list[Chain] = []
    end = len(ranges)
    while end:
        _, start, common, tests = best[end][tests]
        chains.append(Chain(ranges[start:end], common))
        end = start
    return chains[::-1]


def _undominated(prefixes: dict[int, _Prefix]) -> list[tuple[int, int]]:
    """Tests and slots of the ways in which more tests buy fewer slots."""
    front: list[tuple[int, int]] = []
    for tests in sorted(prefixes):
        if not front or prefixes[tests].slots < front[-1][1]:
            front.append((tests, prefixes[tests].slots))
    return front


def _chains_from(graph: Graph, ranges: Sequence[Range], start: int) -> Iterator[tuple[int, int, int, int]]:
    """The end, common target, tests (with the `>=` before it) and height of each chain that can begin here."""
    leading = ranges[start : start + 1 + ranges[start].single]
    for common in (each.target for each in leading):
        picked: list[int] = []
        for index in range(start, len(ranges)):
            _, target, single = ranges[index]
            if target == common:
                picked.sort(reverse=True)
                paths = [len(picked) + graph.heights[common], *(at + height for at, height in enumerate(picked, 1))]
                yield index + 1, common, len(picked) + 1, max(paths)
            elif single and len(picked) < LONGEST_CHAIN:
                picked.append(graph.heights[target])
            else:
                break


def _pack(slots: int, height: int) -> int:
    """The slots in use after one more block."""
    return ((slots - 1 >> height) + 2) << height


def search_tree(graph: Graph, chains: Sequence[Chain]) -> int:
    """The lowest tree over these chains. It expects the word in the accumulator."""
    leaves = [_chain(graph, chain) for chain in chains]
    # Heights far below the greatest cannot affect the worst path, and rounding them up keeps the numbers small.
    floor = max(graph.heights[leaf] for leaf in leaves) - 32
    last_slots = [-1]
    for leaf in leaves:
        last_slots.append(_pack(last_slots[-1] + 1, max(graph.heights[leaf] - floor, 0)) - 1)
    del last_slots[0]

    def subtree(first: int, last: int) -> int:
        if first == last:
            return leaves[first]
        level = (last_slots[first] ^ last_slots[last]).bit_length() - 1
        middle = bisect_left(last_slots, last_slots[last] >> level << level)
        return graph.add(JGE, chains[middle].ranges[0].start, subtree(middle, last), subtree(first, middle - 1))

    return subtree(0, len(leaves) - 1)


def _chain(graph: Graph, chain: Chain) -> int:
    node = chain.common
    # Built from its end, so the value with the most still to test is picked out first.
    for start, target, _ in sorted(chain.ranges, key=lambda each: (graph.heights[each.target], -each.start)):
        if target != chain.common:
            node = graph.add(JEQ, start, target, node)
    return node
