"""The Cage service's calls, as requests to the launcher."""

import contextlib
import os
import select
import signal
import socket
import threading
from collections.abc import Iterator

from cage_svc.launcher import channel
from cage_svc.launcher.handle import LauncherHandle
from cage_svc.worker.spares import Spares
from cage_svc.worker.tickets import Tickets, close_all
from cagework_core import telemetry
from cagework_core.errors import BadInput, CageworkError, Exhausted, Unavailable
from cagework_core.rpc.handlers import Call
from cagework_core.values.run import RunEvent, RunRequest
from cagework_core.values.worker import (
    Ended,
    Launch,
    Preparation,
    Signalled,
    SignalRequest,
    SpawnEvent,
    SpawnRequest,
    Started,
    Vacated,
)

_PIPE_BYTES = 1 << 16
_GATHER_MILLISECONDS = 100


class CageServicer:
    def __init__(self, launcher: LauncherHandle, tickets: Tickets, spares: Spares, max_runs: int) -> None:
        self._launcher = launcher
        self._tickets = tickets
        self._spares = spares
        self._max_runs = max_runs
        self._lock = threading.Lock()
        self._runs = 0
        self._workers: dict[str, socket.socket] = {}  # By handle.
        telemetry.gauge("runs.active", lambda: self._runs)
        telemetry.gauge("workers.active", lambda: len(self._workers))

    def run(self, request: RunRequest, call: Call) -> Iterator[RunEvent]:
        with self._place():
            log, writer = os.pipe2(os.O_CLOEXEC)
            with open(log, "rb", buffering=0):
                try:
                    run = self._launcher.submit(request, [writer])
                finally:
                    os.close(writer)
                with self._tied_to(call, run):
                    yield from map(RunEvent, _relay(log, run))
                    outcome = channel.receive(run)
        yield RunEvent(outcome=outcome)

    def spawn(self, request: SpawnRequest, call: Call) -> Iterator[SpawnEvent]:
        preparation = Preparation(request.confinement, watched=bool(request.launch.nonce))
        with contextlib.ExitStack() as held:
            descriptors = self._tickets.claim(request.ticket) if request.ticket else []
            try:
                held.enter_context(self._place())
                worker, event = self._launch(preparation, request.launch, descriptors, call, held)
            finally:
                close_all(descriptors)  # A peer must see the end of a pipe when the worker closes it.
            if isinstance(event, Started):
                telemetry.count("workers.unconfined" if event.unconfined else "workers.started")
                handle = os.urandom(16).hex()
                self._workers[handle] = worker
                held.callback(self._forget, handle)
                yield SpawnEvent(started=event._replace(handle=handle))
                self._spares.replenish(preparation)
                event = channel.receive(worker)
                if isinstance(event, Vacated):
                    with self._lock:  # From here on, neither a signal nor the call's end can reach this channel.
                        vacated = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, worker.detach())
                    self._spares.give_back(preparation, vacated)
                    event = event.ended
        yield SpawnEvent(ended=event)  # Last, so that the caller's next request finds this one's place free.

    def signal(self, request: SignalRequest, call: Call) -> Signalled:
        if not 0 <= request.signal < signal.NSIG:
            raise BadInput(f"{request.signal} is not the number of a signal")
        with self._lock, contextlib.suppress(KeyError, OSError):
            channel.send(self._workers[request.handle], request.signal, flags=socket.MSG_DONTWAIT)
            return Signalled(running=True)
        return Signalled(running=False)

    def _launch(
        self, preparation: Preparation, launch: Launch, descriptors: list[int], call: Call, held: contextlib.ExitStack
    ) -> tuple[socket.socket, Started | Ended]:
        def attempt(worker: socket.socket) -> tuple[socket.socket, Started | Ended]:
            held.enter_context(self._tied_to(call, worker))
            try:
                channel.send(worker, launch, descriptors)
            except ConnectionError:
                with contextlib.suppress(Unavailable):
                    channel.receive(worker)  # Raises why the cage could not be made.
                raise CageworkError("the worker's supervisor ended before the launch") from None
            return worker, channel.receive(worker)

        if spare := self._spares.take(preparation):
            try:
                return attempt(spare)
            except Unavailable:  # The command may have run.
                raise
            except CageworkError:  # It has not. The spare may only be stale, so a new cage has the last word.
                self._spares.discard(preparation)
        return attempt(self._launcher.submit(preparation, []))

    @contextlib.contextmanager
    def _place(self) -> Iterator[None]:
        with self._lock:
            if self._runs >= self._max_runs:
                raise Exhausted(f"the cage service is at its limit of {self._max_runs} runs at once: try again later")
            self._runs += 1
        try:
            yield
        finally:
            with self._lock:
                self._runs -= 1

    @contextlib.contextmanager
    def _tied_to(self, call: Call, run: socket.socket) -> Iterator[None]:
        """Shuts the run's channel when the call ends. Under the lock, or its number could be another run's by then."""

        def cancel() -> None:
            with self._lock, contextlib.suppress(OSError):  # It has ended already.
                run.shutdown(socket.SHUT_RDWR)

        try:
            if not call.add_callback(cancel):
                raise Unavailable("the caller has gone")
            yield
        finally:
            with self._lock:
                run.close()

    def _forget(self, handle: str) -> None:
        del self._workers[handle]


def _relay(log: int, run: socket.socket) -> Iterator[bytes]:
    """A build's output. A message costs more than a line of configure does, so a trickle is left to gather."""
    events = select.poll()
    events.register(log, select.POLLIN)
    events.register(run, select.POLLIN)
    trickles = True
    # The outcome is sent after the last process has gone, so all output is in the pipe by then.
    while dict(events.poll()).get(log, 0) & select.POLLIN:
        yield (output := os.read(log, _PIPE_BYTES))
        if trickles := trickles and len(output) < _PIPE_BYTES // 4:  # A full pipe would hold the build up.
            channel.is_readable(run, milliseconds=_GATHER_MILLISECONDS)
