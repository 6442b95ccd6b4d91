"""Attributes of the calling process."""

import ctypes
import os
from collections.abc import Callable, Sequence

from cagework_core.linux.libc import prctl, ready_syscall, syscall

_PR_SET_PDEATHSIG = 1
_PR_GET_DUMPABLE = 3
_PR_SET_DUMPABLE = 4
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38


def set_no_new_privs() -> None:
    prctl(_PR_SET_NO_NEW_PRIVS, 1)


def set_parent_death_signal(number: int) -> None:
    """A change of uid or gid clears it, so set it after those."""
    prctl(_PR_SET_PDEATHSIG, number)


def set_dumpable(dumpable: bool) -> None:
    prctl(_PR_SET_DUMPABLE, dumpable)


def set_thread_name(name: bytes) -> None:
    prctl(_PR_SET_NAME, name)


def reset_reserved_signals() -> None:
    """The C library keeps two signals from its callers, and its posix_spawn leaves them ignored."""
    for number in (32, 33):
        syscall("rt_sigaction", number, bytes(32), None, 8)


def is_dumpable() -> bool:
    return prctl(_PR_GET_DUMPABLE) == 1


def adopt_orphans() -> None:
    prctl(_PR_SET_CHILD_SUBREAPER, 1)


def count_threads() -> int:
    """It opens nothing, and so works inside a cage too."""
    return os.stat("/proc/self/task").st_nlink - 2


def ready_execve(program: bytes, command: Sequence[bytes], env: Sequence[bytes], password: int) -> Callable[[], int]:
    """An execve with the password as its sixth argument, which the kernel ignores and a filter can test."""
    vectors = [(ctypes.c_char_p * (len(strings) + 1))(*strings) for strings in (command, env)]
    return ready_syscall("execve", program, *vectors, 0, 0, password, path=program)
