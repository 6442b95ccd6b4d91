"""A filter as a graph of instructions. Equal nodes are made once, so equal decisions share their code."""

from typing import NamedTuple

from cage_svc.seccomp.bpf import RET


class Node(NamedTuple):
    code: int
    k: int
    next: tuple[int, ...]  # None for a return, one for a load or an AND, and for a jump: if true, if false.


class Graph:
    """Nodes are known by their index."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.heights: list[int] = []  # Instructions on the longest path from each node.
        self._known: dict[Node, int] = {}

    def add(self, code: int, k: int, *successors: int) -> int:
        node = Node(code, k, successors)
        index = self._known.setdefault(node, len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
            self.heights.append(1 + max([self.heights[each] for each in successors], default=0))
        return index

    def ret(self, action: int) -> int:
        return self.add(RET, action)

    def reachable(self, root: int) -> list[int]:
        """Each node after all that it leads to, and if possible right after one of them."""
        order: list[int] = []
        seen: set[int] = set()
        stack = [(root, False)]
        while stack:
            index, finished = stack.pop()
            if finished:
                order.append(index)
            elif index not in seen:
                seen.add(index)
                stack.append((index, True))
                stack.extend((each, False) for each in reversed(self.nodes[index].next))
        return order
