"""Installing a seccomp filter."""

import ctypes
from collections.abc import Callable

from cagework_core.errors import CageworkError
from cagework_core.linux.libc import ready_syscall
from cagework_core.linux.process import set_no_new_privs

FLAG_TSYNC = 1
FLAG_LOG = 2

_SET_MODE_FILTER = 1


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def install_filter(program: bytes, flags: int = 0) -> int:
    """Installs a raw sock_filter array, and returns what the kernel does: a listener, if the flags ask for one."""
    return ready_filter(program, flags)()


def ready_filter(program: bytes, flags: int = 0) -> Callable[[], int]:
    """All of `install_filter` but its last step, which is returned."""
    set_no_new_privs()
    call = ready_syscall("seccomp", _SET_MODE_FILTER, flags, ctypes.byref(_Program(len(program) // 8, program)))

    def install() -> int:
        if (result := call()) and flags & FLAG_TSYNC:  # This failure is a thread's id, and not -1.
            raise CageworkError(f"thread {result} has a seccomp filter of its own, so the new one was not installed")
        return result

    return install
