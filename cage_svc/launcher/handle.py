"""The gRPC side's hold on the launcher."""

import os
import socket
import sys
from collections.abc import Sequence

from cage_svc.launcher import channel
from cage_svc.launcher.grant import HostGrant
from cagework_core.errors import Unavailable
from cagework_core.linux.descriptors import close_descriptors


class LauncherHandle:
    def __init__(self, grant: HostGrant) -> None:
        """Forks the launcher. Call it before gRPC is imported and before this process cages itself."""
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        if os.fork() == 0:
            try:
                nothing = os.open(os.devnull, os.O_RDWR)
                os.dup2(nothing, 0)
                os.dup2(nothing, 1)
                close_descriptors([0, 1, 2, theirs.fileno()])
                from cage_svc.launcher.loop import Launcher

                Launcher(theirs, grant).serve()
            except Exception:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(0)
        theirs.close()

    @property
    def death(self) -> int:
        """A descriptor that becomes readable when the launcher dies."""
        return self._control.fileno()

    def submit(self, request: object, descriptors: Sequence[int]) -> socket.socket:
        """Starts a run and returns its channel. Shutting or closing that kills the run."""
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                socket.send_fds(self._control, [b"."], [theirs.fileno(), *descriptors])
            channel.send(ours, request)
        except OSError as error:
            ours.close()
            raise Unavailable(f"the launcher does not answer: {error.strerror}") from None
        return ours
