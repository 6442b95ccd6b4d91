"""Mounting."""

import ctypes
import os
import struct

from cagework_core.linux.libc import checked, libc, syscall

MS_RDONLY = 1
MS_NOSUID = 2
MS_NODEV = 4
MS_NOEXEC = 8
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000

MOUNT_ATTR_RDONLY = 1
MOUNT_ATTR_NOSUID = 2

_MNT_DETACH = 2
_AT_FDCWD = -100
_AT_RECURSIVE = 0x8000


def mount(source: bytes | None, target: bytes, kind: bytes | None, flags: int = 0, data: bytes | None = None) -> None:
    checked(libc.mount(source, target, kind, ctypes.c_ulong(flags), data), f"mount {(kind or b'').decode()}", target)


def make_private() -> None:
    """Keeps later mounts from travelling between this namespace and the host's."""
    mount(None, b"/", None, MS_REC | MS_PRIVATE)


def set_attributes(target: bytes, add: int = 0, remove: int = 0) -> None:
    """Changes a mount and all below it."""
    attributes = struct.pack("4Q", add, remove, 0, 0)
    syscall("mount_setattr", _AT_FDCWD, target, _AT_RECURSIVE, attributes, len(attributes), path=target)


def bind(source: bytes, target: bytes, *, read_only: bool) -> None:
    mount(source, target, None, MS_BIND | MS_REC)
    if read_only:
        set_attributes(target, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID)


def pivot_root(new_root: bytes) -> None:
    """Makes a mount the root, and detaches the old one."""
    os.chdir(new_root)
    syscall("pivot_root", b".", b".", path=new_root)
    checked(libc.umount2(b".", _MNT_DETACH), "umount")
    os.chdir(b"/")


def swap_root(new_root: bytes, put_old: bytes) -> None:
    """Makes a mount the root, and keeps the old one at a directory below it."""
    syscall("pivot_root", new_root, put_old, path=new_root)
    os.chdir(b"/")
