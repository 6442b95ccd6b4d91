"""A running worker, as its caller holds it."""

import contextlib
import signal
import subprocess
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Self

from cagework.workers.attempts import Attempts, read_attempts
from cagework_core.errors import CageworkError, Unavailable
from cagework_core.rpc.stub import Stub
from cagework_core.values.evidence import Evidence
from cagework_core.values.worker import Ended, Signalled, SignalRequest, SpawnEvent, Started


class _Call:
    """The rest of a Spawn call. Closing it would kill the worker, so a thread of its own reads it to the end."""

    def __init__(self, events: Generator[SpawnEvent, None, None]) -> None:
        self.over = threading.Event()
        self.ended: Ended | None = None
        self.failure: CageworkError = Unavailable("the cage service ended the call without the worker's status")
        self._events = events
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        try:
            for event in self._events:
                self.ended = event.ended
                self.over.set()
        except CageworkError as error:
            self.failure = error
        finally:
            self.over.set()


class Worker:
    """Shaped like subprocess.Popen: `returncode` is negative for a signal. If the service is lost, waiting raises."""

    def __init__(
        self,
        args: Sequence[bytes],
        started: Started,
        events: Generator[SpawnEvent, None, None],
        cage: Stub,
        collect: Callable[[], Evidence],
    ) -> None:
        self.args = args
        self.pid = started.pid
        self.unconfined = started.unconfined  # The reason, if it has no cage.
        self._handle = started.handle
        self._call = _Call(events)
        self._cage = cage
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
        ended = self._call.ended
        return None if ended is None else -ended.signal or ended.exit_status

    @property
    def timed_out(self) -> bool:
        return self._call.ended is not None and self._call.ended.timed_out

    def poll(self) -> int | None:
        return self.wait() if self._call.over.is_set() else None

    def wait(self, timeout: float | None = None) -> int:
        if not self._call.over.wait(timeout):
            raise subprocess.TimeoutExpired(list(self.args), timeout or 0)
        if (status := self.returncode) is None:
            raise self._call.failure
        return status

    def send_signal(self, number: int) -> None:
        """To the worker's first process. It does nothing once that has ended."""
        if self._call.ended is None:
            self._cage.call("Signal", SignalRequest(self._handle, number), Signalled)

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
