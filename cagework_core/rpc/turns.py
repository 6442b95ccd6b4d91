"""Calls that carry one request after another, and so spare all but the first the cost of a call."""

import itertools
import threading
from collections.abc import Iterator

import grpc

MOST_IDLE = 64  # Each holds a thread.
MOST_TURNS = 100  # gRPC keeps the callbacks of every turn until the call ends.


class Turns:
    """Between two turns a call may be ended with OK, which tells the caller that its next request was never read."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: set[grpc.ServicerContext] = set()
        self._stopped = False

    def of(self, requests: Iterator[bytes], call: grpc.ServicerContext) -> Iterator[bytes]:
        yield from itertools.islice(requests, 1)
        for _ in range(MOST_TURNS - 1):
            with self._lock:
                if self._stopped or len(self._idle) >= MOST_IDLE:
                    return
                self._idle.add(call)
            try:
                request = next(requests, None)
            finally:
                with self._lock:
                    self._idle.remove(call)
            if request is None:
                return
            yield request

    def stop(self) -> None:
        """So that a graceful stop waits only for the turns that have begun."""
        with self._lock:
            self._stopped = True
            for call in self._idle:
                call.cancel()
