"""Opening a path exactly as it is spelt."""

import os
import struct

from cagework_core.linux.libc import syscall

_AT_FDCWD = -100
_RESOLVE_NO_SYMLINKS = 4
_HOW = struct.pack("3Q", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)


def open_exactly(path: bytes) -> int:
    """An O_PATH descriptor. A symlink anywhere in the path is ELOOP."""
    return syscall("openat2", _AT_FDCWD, path, _HOW, len(_HOW), path=path)


def path_of(descriptor: int) -> bytes:
    return os.readlink(b"/proc/self/fd/%d" % descriptor)
