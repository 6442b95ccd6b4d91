"""Starts a run's supervisor: the first process of its new namespaces, which stays outside the cage."""

import contextlib
import errno
import os
import signal
import socket
from collections.abc import Callable, Iterable

from cage_svc.launcher import channel
from cage_svc.launcher.command import as_cagework_error
from cage_svc.launcher.identity import IdMaps
from cagework_core.errors import Exhausted, Unsupported
from cagework_core.linux import namespaces, process
from cagework_core.linux.descriptors import close_descriptors


def start_supervisor(
    maps: IdMaps | None,
    reply: socket.socket,
    keep: Iterable[int],
    main: Callable[[], object],
    flags: int = namespaces.ALL,
) -> int:
    """Runs `main` in the namespaces, sends its result or its error to `reply`, and returns the pid meanwhile."""
    ours, theirs = socket.socketpair()
    try:
        pid = namespaces.clone(flags)
        if pid == 0:
            try:
                process.set_parent_death_signal(signal.SIGKILL)
                close_descriptors([0, 1, 2, theirs.fileno(), reply.fileno(), *keep])
                # That signal is only for a death to come, so the launcher has to answer after it was asked for.
                if theirs.send(b".") and theirs.recv(1):
                    process.set_dumpable(False)  # It holds descriptors of the host, which /proc would offer.
                    answer(reply, main)
            finally:
                os._exit(0)
        theirs.close()
        try:
            if maps:
                maps.write(pid)
        except OSError:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            raise
        with contextlib.suppress(ConnectionError):  # It was killed, which its caller will find.
            ours.send(ours.recv(1))
        return pid
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.ENOMEM):
            raise Exhausted(f"cannot start a process: {error.strerror}") from None
        raise Unsupported(f"cannot make a user namespace ({error.strerror}). `cagework doctor` says why") from None
    finally:
        ours.close()
        theirs.close()


def answer(reply: socket.socket, work: Callable[[], object]) -> None:
    """Sends the work's result, if it has one, or its failure."""
    try:
        result = work()
    except Exception as error:
        result = as_cagework_error(error)
    if result is not None:
        with contextlib.suppress(OSError):  # The caller has gone.
            channel.send(reply, result)
