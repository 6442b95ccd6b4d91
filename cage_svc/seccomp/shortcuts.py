"""Sends each jump past the loads and tests whose outcome is already known when it is taken."""

from typing import NamedTuple

from cage_svc.seccomp.bpf import AND, JEQ, JGE, JSET, LOAD, RET
from cage_svc.seccomp.graph import Graph
from cage_svc.seccomp.rules import WORD

_LOOKAHEAD = 32  # Keeps the pass linear.
_ANYTHING = (0, WORD)


class _Known(NamedTuple):
    held: int | None  # The offset of the word that is in the accumulator, unchanged.
    bounds: dict[int, tuple[int, int]]  # By offset, the least and greatest value.


def take_shortcuts(graph: Graph, root: int) -> int:
    """An equal graph with no more nodes and no longer path."""
    known = {root: _Known(None, {})}
    successors: dict[int, list[int]] = {}
    for index in reversed(graph.reachable(root)):
        if index not in known:
            continue
        code, k, targets = graph.nodes[index]
        successors[index] = []
        for target, taken in zip(targets, (True, False), strict=False):
            after = _after(known[index], code, k, taken)
            landing = target if code in (LOAD, AND) else _landing(graph, target, after)
            known[landing] = _common(known[landing], after) if landing in known else after
            successors[index].append(landing)
    rebuilt: dict[int, int] = {}
    for index in reversed(successors):
        code, k, _ = graph.nodes[index]
        rebuilt[index] = graph.add(code, k, *(rebuilt[target] for target in successors[index]))
    return rebuilt[root]


def _after(known: _Known, code: int, k: int, taken: bool) -> _Known:
    if code in (LOAD, AND):
        return _Known(k if code == LOAD else None, known.bounds)
    if known.held is None or code == JSET or (code == JEQ and not taken):
        return known
    low, high = known.bounds.get(known.held, _ANYTHING)
    narrowed = (k, k) if code == JEQ else (max(low, k), high) if taken else (low, min(high, k - 1))
    return _Known(known.held, known.bounds | {known.held: narrowed})


def _common(one: _Known, other: _Known) -> _Known:
    bounds = {
        offset: (min(low, other.bounds[offset][0]), max(high, other.bounds[offset][1]))
        for offset, (low, high) in one.bounds.items()
        if offset in other.bounds
    }
    return _Known(one.held if one.held == other.held else None, bounds)


def _landing(graph: Graph, target: int, known: _Known) -> int:
    """The furthest node that a jump can go to in place of its target: a test only if it holds that test's word."""
    landing = index = target
    word = known.held
    for _ in range(_LOOKAHEAD):
        code, k, targets = graph.nodes[index]
        if code == RET:
            return index
        if code == LOAD:
            landing, word, index = index, k, targets[0]
            continue
        if code == AND or word is None:
            break
        if word == known.held:
            landing = index
        taken = _outcome(code, k, *known.bounds.get(word, _ANYTHING))
        if taken is None:
            break
        index = targets[0 if taken else 1]
    return landing


def _outcome(code: int, k: int, low: int, high: int) -> bool | None:
    if code == JGE:
        return low >= k if (low >= k) == (high >= k) else None
    if low == high:
        return low == k if code == JEQ else bool(low & k)
    return False if code == JEQ and not low <= k <= high else None
