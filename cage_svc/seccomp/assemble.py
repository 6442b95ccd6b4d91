"""Lays a graph out as a program. It works from the end, so that every jump's distance is known when it is written."""

from cage_svc.seccomp.bpf import JA, MAX_JUMP, RET, Instruction, Program
from cage_svc.seccomp.graph import Graph


def assemble(graph: Graph, root: int) -> Program:
    layout = _Layout(graph)
    order = graph.reachable(root)
    leads_into = {graph.nodes[index].next[0]: index for index in order if len(graph.nodes[index].next) == 1}
    for index in order:
        # A return is placed by the first jump that needs it, and a load at once, while it can still fall through.
        node = None if graph.nodes[index].code == RET or index in layout.own else index
        while node is not None:
            layout.place(node)
            node = leads_into.get(node)
    return layout.backwards[::-1]


def length(graph: Graph, root: int) -> int:
    """The instructions that a decision adds to a program, whose returns it shares."""
    return sum(instruction.code != RET for instruction in assemble(graph, root))


class _Layout:
    def __init__(self, graph: Graph) -> None:
        self.backwards: list[Instruction] = []
        self._nodes = graph.nodes
        self.own: dict[int, int] = {}  # Where each node's instruction is, counted from the end.
        self._nearest: dict[int, int] = {}  # The same, or a long jump to it.

    def place(self, index: int) -> None:
        code, k, successors = self._nodes[index]
        jt = jf = 0
        if len(successors) == 2:
            # Bringing one target near can push the other out of reach.
            while far := [target for target in successors if self._distance(target) > MAX_JUMP]:
                self._bring_near(far[0])
            jt, jf = map(self._distance, successors)
        elif successors and self._distance(successors[0]):
            self.place(successors[0])  # A load cannot jump. A copy is as short as a jump would be, and faster.
        self.own[index] = self._nearest[index] = len(self.backwards)
        self.backwards.append(Instruction(code, jt, jf, k))

    def _distance(self, index: int) -> int:
        return len(self.backwards) - 1 - self._nearest.get(index, -2 * MAX_JUMP)

    def _bring_near(self, index: int) -> None:
        if self._nodes[index].code == RET:
            self.place(index)
        else:
            self._nearest[index] = len(self.backwards)
            self.backwards.append(Instruction(JA, 0, 0, len(self.backwards) - 1 - self.own[index]))
