"""The launcher's life: it starts a supervisor for each request, and kills it if its caller goes away."""

import gc
import os
import select
import signal
import socket
from typing import NamedTuple

from cage_svc.build.start import start_build
from cage_svc.launcher import channel
from cage_svc.launcher.identity import KEPT_CAPABILITIES
from cage_svc.launcher.supervisor import answer
from cagework_core.linux import capabilities

MAX_DESCRIPTORS = 253  # What one message can carry.


class _Run(NamedTuple):
    pid: int
    pidfd: int
    reply: socket.socket


class Launcher:
    """Each message on the control socket carries a run's own channel, and then the descriptors for its command."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._events = select.epoll()
        self._events.register(control, select.EPOLLIN)
        self._runs: dict[int, _Run] = {}  # By pidfd and by channel.

    def serve(self) -> None:
        """Returns when the gRPC side has gone. The supervisors then die with this process."""
        capabilities.drop_capabilities(keep=KEPT_CAPABILITIES)
        for number in (signal.SIGINT, signal.SIGTERM):  # The gRPC side decides when to stop.
            signal.signal(number, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        gc.freeze()  # A collection in a child would copy every page that holds an object.
        while True:
            ((descriptor, _),) = self._events.poll(maxevents=1)
            if descriptor != self._control.fileno():
                self._attend(self._runs[descriptor], ended=descriptor == self._runs[descriptor].pidfd)
            elif not self._accept():
                return

    def _accept(self) -> bool:
        message, descriptors, _, _ = socket.recv_fds(self._control, 1, MAX_DESCRIPTORS)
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
        pid = start_build(channel.receive(reply), reply, *descriptors)
        run = _Run(pid, os.pidfd_open(pid), reply)
        self._runs[run.pidfd] = self._runs[reply.fileno()] = run
        self._events.register(run.pidfd, select.EPOLLIN)
        self._events.register(reply, select.EPOLLRDHUP | select.EPOLLONESHOT)

    def _attend(self, run: _Run, *, ended: bool) -> None:
        if not ended:
            os.kill(run.pid, signal.SIGKILL)  # The death of pid 1 takes its whole namespace along.
            return
        os.waitpid(run.pid, 0)
        for descriptor in (run.pidfd, run.reply.fileno()):
            self._events.unregister(descriptor)
            del self._runs[descriptor]
        os.close(run.pidfd)
        run.reply.close()
