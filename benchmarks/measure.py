"""Timing two things side by side, and the figure that results."""

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Figure(NamedTuple):
    """One line of results. With a peer, the target bounds ours / peer; without, it bounds ours."""

    name: str
    ours: Sequence[float]
    unit: str = "s"
    peer_name: str = ""
    peer: Sequence[float] = ()
    at_most: float | None = None
    at_least: float | None = None

    @property
    def rounds(self) -> Sequence[float]:
        """Each is set against its own peer, so that a drift of the machine cancels out."""
        return [ours / peer for ours, peer in zip(self.ours, self.peer, strict=True)] if self.peer else self.ours

    @property
    def value(self) -> float:
        return statistics.median(self.rounds)

    @property
    def spread(self) -> tuple[float, float]:
        """The quartiles of the rounds, or their range when they are too few for that."""
        if len(rounds := self.rounds) < 5:
            return min(rounds), max(rounds)
        low, _, high = statistics.quantiles(rounds)
        return low, high

    @property
    def missed(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def peak_mebibytes(action: Callable[[], object]) -> float:
    """Of what the action allocates in this process."""
    gc.collect()  # It empties the free lists. What comes from those is not traced, which would flatter a small input.
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (1 << 20)


def compare(
    name: str,
    ours: Callable[[], object],
    peer_name: str,
    peer: Callable[[], object],
    *,
    rounds: int = 15,
    warm_up: bool = True,
    at_most: float | None = None,
) -> Figure:
    """Times the two in turn, so that a drift of the machine falls on both."""
    if warm_up:
        ours()
        peer()
    our_times, peer_times = zip(*[(timed(ours), timed(peer)) for _ in range(rounds)], strict=True)
    return Figure(name, our_times, "s", peer_name, peer_times, at_most)
