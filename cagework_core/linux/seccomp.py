"""Installing a seccomp filter."""

import ctypes
import struct

from cagework_core.errors import CageworkError
from cagework_core.linux.libc import syscall
from cagework_core.linux.process import set_no_new_privs

FLAG_TSYNC = 1
FLAG_LOG = 2

_SET_MODE_FILTER = 1


def install_filter(program: bytes, flags: int = 0) -> int:
    """Installs a raw sock_filter array, and returns what the kernel does: a listener, if the flags ask for one."""
    set_no_new_privs()
    instructions = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    result = syscall("seccomp", _SET_MODE_FILTER, flags, header)
    if result and flags & FLAG_TSYNC:  # This failure is a thread's id, and not -1.
        raise CageworkError(f"thread {result} has a seccomp filter of its own, so the new one was not installed")
    return result
