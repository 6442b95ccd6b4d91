"""Starts a run's supervisor: the first process of its new namespaces, which stays outside the cage."""

import contextlib
import os
import signal
import socket
from collections.abc import Callable, Iterable

from cage_svc.launcher import channel
from cage_svc.launcher.identity import IdMaps
from cagework_core.errors import CageworkError, Unsupported
from cagework_core.linux import namespaces, process
from cagework_core.text import show


def start_supervisor(maps: IdMaps, reply: socket.socket, keep: Iterable[int], main: Callable[[], object]) -> int:
    """Runs `main` as pid 1, sends its result or its error to `reply`, and returns the pid at once."""
    mapped, announce = os.pipe()
    try:
        pid = namespaces.clone(namespaces.ALL)
        if pid == 0:
            try:
                process.set_parent_death_signal(signal.SIGKILL)
                process.close_descriptors([0, 1, 2, mapped, reply.fileno(), *keep])
                if os.read(mapped, 1):
                    process.set_dumpable(False)  # It holds descriptors of the host, which /proc would offer.
                    answer(reply, main)
            finally:
                os._exit(0)
        try:
            maps.write(pid)
        except OSError:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            raise
        os.write(announce, b".")
        return pid
    except OSError as error:
        raise Unsupported(f"cannot make a user namespace ({error.strerror}). `cagework doctor` says why") from None
    finally:
        os.close(mapped)
        os.close(announce)


def answer(reply: socket.socket, work: Callable[[], object]) -> None:
    """Sends the work's result, if it has one, or its failure."""
    try:
        result = work()
    except Exception as error:
        result = as_cagework_error(error)
    if result is not None:
        with contextlib.suppress(OSError):  # The caller has gone.
            channel.send(reply, result)


def as_cagework_error(error: Exception) -> CageworkError:
    if isinstance(error, CageworkError):
        return error
    if isinstance(error, OSError):
        where = f"{show(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        return CageworkError(f"cannot set up the cage: {where}{error.strerror or error}")
    return CageworkError(f"the launcher failed: {error!r}")
