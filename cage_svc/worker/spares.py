"""Cages made ahead of the calls, for the confinements that repeat."""

import collections
import contextlib
import socket
import threading
import time

from cage_svc.launcher.handle import LauncherHandle
from cagework_core import telemetry
from cagework_core.errors import Unavailable
from cagework_core.values.worker import Preparation

_DEPTH = 2
_MOST_IDLE = 8  # Of one kind.
_MOST_KINDS = 8
_IDLE_SECONDS = 30  # A spare pins the host's mounts as they were.


class _Kind:
    def __init__(self) -> None:
        self.spares: collections.deque[socket.socket] = collections.deque()
        self.uses = 0
        self.used = time.monotonic()

    def discard(self) -> None:
        while self.spares:
            self.spares.pop().close()


class Spares:
    def __init__(self, launcher: LauncherHandle) -> None:
        self._launcher = launcher
        self._lock = threading.Lock()
        self._kinds: dict[Preparation, _Kind] = {}  # The last used comes last.
        telemetry.gauge("workers.spare", lambda: sum(len(kind.spares) for kind in list(self._kinds.values())))

    def start(self) -> None:
        threading.Thread(target=self._expire, daemon=True).start()

    def take(self, preparation: Preparation) -> socket.socket | None:
        with self._lock:
            kind = self._kinds.get(preparation)
            return kind.spares.popleft() if kind and kind.spares else None

    def give_back(self, preparation: Preparation, vacated: socket.socket) -> None:
        with self._lock:
            if (kind := self._kinds.get(preparation)) and len(kind.spares) < _MOST_IDLE:
                kind.spares.append(vacated)
            else:
                vacated.close()

    def discard(self, preparation: Preparation) -> None:
        with self._lock:
            if kind := self._kinds.get(preparation):
                kind.discard()

    def replenish(self, preparation: Preparation) -> None:
        """After each worker that started. The first of its kind gets no spare: there may be no second."""
        with self._lock, contextlib.suppress(Unavailable):
            kind = self._kinds[preparation] = self._kinds.pop(preparation, _Kind())
            kind.uses, kind.used = kind.uses + 1, time.monotonic()
            if len(self._kinds) > _MOST_KINDS:
                self._kinds.pop(next(iter(self._kinds))).discard()
            while len(kind.spares) < min(kind.uses - 1, _DEPTH):
                kind.spares.append(self._launcher.submit(preparation._replace(spare=True), []))

    def _expire(self) -> None:
        while True:
            time.sleep(_IDLE_SECONDS / 3)
            with self._lock:
                for kind in self._kinds.values():
                    if time.monotonic() - kind.used > _IDLE_SECONDS:
                        kind.discard()
