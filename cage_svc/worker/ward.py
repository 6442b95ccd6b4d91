"""One worker as its supervisor sees it, from the fork to the end of its last descendant."""

import contextlib
import os
import select
import signal
import socket
import time

from cage_svc.launcher import channel, command
from cage_svc.worker import heir, launch
from cagework_core.errors import Unavailable
from cagework_core.linux import namespaces
from cagework_core.values.worker import Confinement, Ended, Started

_HEIRS_SECONDS = 0.002  # A worker that ends sooner has its answer sent first.


class Ward:
    def __init__(self, confinement: Confinement, waiting: launch.Waiting, caller: socket.socket, children: int) -> None:
        """Forks the process, and does all that need not wait for its launch."""
        self._confinement = confinement
        self._caller = caller
        self._children = children
        reports, report = os.pipe()
        if (pid := namespaces.bare_fork()) == 0:
            os.close(reports)  # So that its first report fails if we have died, too early for the signal of that.
            launch.await_launch(waiting, caller, report)
        os.close(report)
        os.dup2(1, 2)  # /dev/null. A detached worker's supervisor must not hold the service's log open.
        self._pid = pid
        self._report = open(reports, "rb")  # noqa: SIM115
        host_pid, self._heir = launch.read_pids(self._report)
        self._started = channel.frame(Started(host_pid, unconfined=confinement.unconfined))
        self._events = select.poll()
        self._events.register(children, select.POLLIN)
        self._events.register(caller, select.POLLIN)
        # The fork made our pages read-only too, so the steps of an ending are rehearsed.
        signal.raise_signal(signal.SIGCHLD)
        os.read(children, 4096)  # Also the last worker's news, which would wake us for nothing.
        _is_child(os.getpid())
        self._ending(0, timed_out=False)

    def run(self) -> Ended:
        with self._report:
            failure = self._report.read()
        if not _is_child(self._pid):  # Only its execve makes it an ordinary one.
            ended = launch.explain(failure, namespaces.reap_bare(self._pid))
            return ended._replace(unconfined=self._confinement.unconfined)
        try:
            with contextlib.suppress(OSError):  # The caller has gone, which the wait will find.
                self._caller.sendall(self._started)
            status, timed_out = self._wait()
        finally:
            _kill_descendants(self._pid)
        return self._ending(status, timed_out=timed_out)

    def dismiss_heir(self) -> None:
        if self._heir:
            heir.dismiss(self._heir)
            self._heir = 0

    def _ending(self, status: int, *, timed_out: bool) -> Ended:
        shown = status if status >= 0 else 128 - status
        return Ended(shown, max(-status, 0), timed_out, unconfined=self._confinement.unconfined)

    def _wait(self) -> tuple[int, bool]:
        """The status, negative for a signal, and whether its time ran out. The caller sends signals' numbers."""
        start, timeout = time.monotonic(), self._confinement.timeout or float("inf")
        while (status := command.reap(self._pid)) is None:
            if (spent := time.monotonic() - start) >= timeout:
                return -signal.SIGKILL, True
            if spent >= _HEIRS_SECONDS:
                self.dismiss_heir()
            patience = min(timeout - spent, _HEIRS_SECONDS if self._heir else 3600)
            for descriptor, _ in self._events.poll(patience * 1000):
                if descriptor == self._children:
                    os.read(descriptor, 4096)
                    continue
                try:
                    os.kill(self._pid, channel.receive(self._caller))
                except Unavailable:
                    if not self._confinement.detach:
                        return -signal.SIGKILL, False
                    self._events.unregister(self._caller)
        return status, False


def _kill_descendants(worker: int) -> None:
    """Orphans become our children, so each round reaches one more generation."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for pid in [-1] if os.getpid() == 1 else _children(worker):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            os.wait()


def _children(worker: int) -> list[int]:
    """Not every kernel lists a process's children, so each pid is asked about. /proc may hide even the worker."""
    candidates = {worker, *map(int, filter(str.isdigit, os.listdir("/proc")))}
    return [pid for pid in candidates if _is_child(pid)]


def _is_child(pid: int) -> bool:
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
