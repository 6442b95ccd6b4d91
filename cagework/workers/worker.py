"""A running worker, as its caller holds it."""

import contextlib
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from typing import Self

from cagework.workers.attempts import Attempts, read_attempts
from cagework.workers.turns import Turn
from cagework_core.errors import CageworkError
from cagework_core.values.evidence import Evidence
from cagework_core.values.worker import Signalled, SignalRequest, Started


class Worker:
    """Shaped like subprocess.Popen: `returncode` is negative for a signal. If the service is lost, waiting raises."""

    def __init__(self, args: Sequence[bytes], started: Started, turn: Turn, collect: Callable[[], Evidence]) -> None:
        self.args = args
        self.pid = started.pid
        self.unconfined = started.unconfined  # The reason, if it has no cage.
        self._handle = started.handle
        self._turn = turn
        self._collect = collect
        self._lock = threading.Lock()
        self._attempts: Attempts | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error:
            with contextlib.suppress(CageworkError):
                self.kill()
        else:
            self.wait()

    @property
    def returncode(self) -> int | None:
        ended = self._turn.ended
        return None if ended is None else -ended.signal or ended.exit_status

    @property
    def timed_out(self) -> bool:
        return self._turn.ended is not None and self._turn.ended.timed_out

    def poll(self) -> int | None:
        return self.wait() if self._turn.over.is_set() else None

    def wait(self, timeout: float | None = None) -> int:
        if not self._turn.over.wait(timeout):
            raise subprocess.TimeoutExpired(list(self.args), timeout or 0)
        if (status := self.returncode) is None:
            raise self._turn.failure
        return status

    def send_signal(self, number: int) -> None:
        """To the worker's first process. It does nothing once that has ended."""
        if self._turn.ended is None:
            self._turn.call.cage.call("Signal", SignalRequest(self._handle, number), Signalled)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def attempts(self) -> Attempts:
        """Waits for the worker's end, and then for the kernel's count. It needs `evidence=True` at the spawn."""
        status = self.wait()
        with self._lock:
            if self._attempts is None:
                self._attempts = read_attempts(self._collect(), died_of_sigsys=status == -signal.SIGSYS)
            return self._attempts
