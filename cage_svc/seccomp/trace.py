"""Runs a command, uncaged, and reports each system call that it and its descendants make.

This uses ptrace, which needs no privilege over a child. Under seccomp's user notification a signal can make any call
fail with EINTR, which would change what shells and make do.
"""

import contextlib
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from cage_svc.seccomp.rules import Call
from cagework_core.errors import BadInput, Unsupported
from cagework_core.linux import ptrace
from cagework_core.text import quote


def trace(command: Sequence[str], output: int, seen: Callable[[Call], None]) -> int:
    """The command's exit status, once all its processes have ended."""
    gate, opener = os.pipe()
    child = os.fork()
    if not child:  # pragma: no cover - it ends in execve, before coverage is saved
        os.close(opener)
        _start(command, output, gate)
    os.close(gate)
    # Ctrl-C is how one ends a daemon that is being watched, and what it has done by then still counts.
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        # A thread of its own can wait for "any process" without meeting the caller's other children.
        with ThreadPoolExecutor(1) as tracer:
            started, status = tracer.submit(_follow, child, opener, seen).result()
    finally:
        signal.signal(signal.SIGINT, interrupt)
    if not started:
        raise BadInput(f"cannot run {quote(command[0])}: {os.strerror(status)}")
    return status if status >= 0 else 128 - status


def _start(command: Sequence[str], output: int, gate: int) -> NoReturn:  # pragma: no cover - as above
    failure = 1
    try:
        os.dup2(output, 1)
        for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(ignored_by_python, signal.SIG_DFL)
        if os.read(gate, 1):
            os.execvp(command[0], list(command))
    except OSError as error:
        failure = error.errno or failure
    finally:
        os._exit(failure)


def _follow(child: int, opener: int, seen: Callable[[Call], None]) -> tuple[bool, int]:
    """Whether the child got through execve, and its exit code. Its calls are traced from its first stop, there."""
    with open(opener, "wb") as go:
        try:
            ptrace.seize(child)
        except OSError as error:
            raise Unsupported(f"this host does not let a process trace its child: {error.strerror}") from None
        go.write(b"!")
    started, code = False, 0
    while True:
        try:
            pid, status = os.waitpid(-1, ptrace.WAIT_OWN)
        except ChildProcessError:
            return started, code
        if os.WIFSTOPPED(status):
            started = started or status >> 16 == ptrace.EVENT_EXEC
            with contextlib.suppress(ProcessLookupError):  # Another thread has killed it meanwhile.
                _go_on(pid, os.WSTOPSIG(status), status >> 16, seen)
        elif pid == child:
            code = os.waitstatus_to_exitcode(status)


def _go_on(pid: int, stop: int, event: int, seen: Callable[[Call], None]) -> None:
    if stop == ptrace.SYSCALL_STOP:
        if call := ptrace.entered_call(pid):
            seen(Call(*call))
        ptrace.resume(pid)
    elif event == ptrace.EVENT_STOP and stop != signal.SIGTRAP:
        ptrace.listen(pid)
    else:
        ptrace.resume(pid, 0 if event else stop)
