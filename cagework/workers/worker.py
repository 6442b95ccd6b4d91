"""A running worker, as its caller holds it."""

import contextlib
import queue
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from typing import Self

from cagework.workers.attempts import Attempts, read_attempts
from cagework_core.errors import BadInput, CageworkError, Unavailable
from cagework_core.rpc.stub import Replies, Stub
from cagework_core.values.evidence import Evidence
from cagework_core.values.worker import Ended, Signalled, SignalRequest, SpawnEvent, Started


class SpawnCall:
    """Closing it would kill the worker, so a thread of its own reads it to the end.

    That thread starts while the service is still at work on the request, so that the caller does not wait for it.
    """

    def __init__(self, events: Replies[SpawnEvent]) -> None:
        """Returns once the worker has started."""
        self.over = threading.Event()
        self.ended: Ended | None = None
        self.failure: CageworkError = Unavailable("the cage service ended the call without the worker's status")
        first: queue.SimpleQueue[Started | None] = queue.SimpleQueue()
        try:
            threading.Thread(target=self._read, args=(events, first), daemon=True).start()
            if (started := first.get()) is None:
                raise BadInput(self.ended.failure) if self.ended else self.failure
        except BaseException:
            events.close()
            raise
        self.started = started

    def _read(self, events: Replies[SpawnEvent], first: queue.SimpleQueue[Started | None]) -> None:
        try:
            for event in events:
                if event.started:
                    first.put(event.started)
                else:
                    self.ended = event.ended
                    self.over.set()
        except CageworkError as error:
            self.failure = error
        finally:
            self.over.set()
            first.put(None)


class Worker:
    """Shaped like subprocess.Popen: `returncode` is negative for a signal. If the service is lost, waiting raises."""

    def __init__(self, args: Sequence[bytes], call: SpawnCall, cage: Stub, collect: Callable[[], Evidence]) -> None:
        self.args = args
        self.pid = call.started.pid
        self.unconfined = call.started.unconfined  # The reason, if it has no cage.
        self._handle = call.started.handle
        self._call = call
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
