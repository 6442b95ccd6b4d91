"""The launcher's life: it starts a supervisor for each request, and kills it if its caller goes away."""

import gc
import os
import resource
import select
import signal
import socket
from typing import NamedTuple

from cage_svc.build.start import start_build
from cage_svc.launcher import channel, command
from cage_svc.launcher.grant import HostGrant
from cage_svc.launcher.identity import kept_capabilities
from cage_svc.launcher.supervisor import answer
from cage_svc.worker.start import WorkerStarter
from cagework_core.linux import capabilities
from cagework_core.linux.descriptors import open_process
from cagework_core.values.worker import Preparation


class _Run(NamedTuple):
    pid: int
    pidfd: int
    reply: socket.socket | None  # A worker's supervisor watches its caller itself.


class Launcher:
    """Each message on the control socket carries a run's own channel, and then the descriptors for its command."""

    def __init__(self, control: socket.socket, grant: HostGrant) -> None:
        self._control = control
        self._grant = grant
        self._workers = WorkerStarter(grant)
        self._events = select.epoll()
        self._events.register(control, select.EPOLLIN)
        self._runs: dict[int, _Run] = {}  # By pidfd and by channel.

    def serve(self) -> None:
        """Returns when the gRPC side has gone. Every run then ends too, but for detached workers."""
        capabilities.drop_capabilities(keep=kept_capabilities() if os.geteuid() == 0 or self._grant.accounts else ())
        resource.setrlimit(resource.RLIMIT_NOFILE, (command.OPEN_FILES[1], command.OPEN_FILES[1]))
        command.reset_signals()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGPIPE):  # The gRPC side decides when to stop.
            signal.signal(number, signal.SIG_IGN)
        gc.freeze()  # A collection in a child would copy every page that holds an object.
        while True:
            ((descriptor, _),) = self._events.poll(maxevents=1)
            if descriptor != self._control.fileno():
                self._attend(self._runs[descriptor], ended=descriptor == self._runs[descriptor].pidfd)
            elif not self._accept():
                return

    def _accept(self) -> bool:
        message, descriptors, _, _ = socket.recv_fds(self._control, 1, channel.MAX_DESCRIPTORS)
        if descriptors:
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            reply = socket.socket(fileno=descriptors.pop(0))
            answer(reply, lambda: self._start(reply, descriptors))
            if reply.fileno() not in self._runs:
                reply.close()
            for descriptor in descriptors:
                os.close(descriptor)
        return bool(message)

    def _start(self, reply: socket.socket, descriptors: list[int]) -> None:
        request = channel.receive(reply)
        if isinstance(request, Preparation):
            pid, watched = self._workers.start(request, reply), None
        else:
            pid, watched = start_build(request, self._grant, reply, *descriptors), reply
        run = _Run(pid, open_process(pid), watched)
        self._runs[run.pidfd] = run
        self._events.register(run.pidfd, select.EPOLLIN)
        if watched:
            self._runs[watched.fileno()] = run
            self._events.register(watched, select.EPOLLRDHUP | select.EPOLLONESHOT)

    def _attend(self, run: _Run, *, ended: bool) -> None:
        if not ended:
            os.kill(run.pid, signal.SIGKILL)  # The death of pid 1 takes its whole namespace along.
            return
        os.waitpid(run.pid, 0)
        for descriptor in (run.pidfd, run.reply.fileno()) if run.reply else (run.pidfd,):
            self._events.unregister(descriptor)
            del self._runs[descriptor]
        os.close(run.pidfd)
        if run.reply:
            run.reply.close()
