"""The Cage service's calls, as requests to the launcher."""

import contextlib
import os
import select
import socket
from collections.abc import Iterator

from cage_svc.launcher import channel
from cage_svc.launcher.handle import LauncherHandle
from cagework_core.rpc.handlers import Call
from cagework_core.values.run import RunEvent, RunRequest


class CageServicer:
    def __init__(self, launcher: LauncherHandle) -> None:
        self._launcher = launcher

    def run(self, request: RunRequest, call: Call) -> Iterator[RunEvent]:
        log, writer = os.pipe2(os.O_CLOEXEC)
        with open(log, "rb", buffering=0) as output:
            try:
                run = self._launcher.submit(request, [writer])
            finally:
                os.close(writer)
            with run:
                if not call.add_callback(lambda: _cancel(run)):
                    return
                events = select.poll()
                events.register(output, select.POLLIN)
                events.register(run, select.POLLIN)
                # The outcome is sent after the last process has gone, so all output is in the pipe by then.
                while dict(events.poll()).get(log, 0) & select.POLLIN:
                    yield RunEvent(output.read(1 << 16))
                yield RunEvent(outcome=channel.receive(run))


def _cancel(run: socket.socket) -> None:
    with contextlib.suppress(OSError):  # It has ended already.
        run.shutdown(socket.SHUT_RDWR)
