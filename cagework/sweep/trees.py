"""Digests of directory trees that change whenever anything in them does."""

import os
import stat
import struct
from collections.abc import Container, Iterator

from blake3 import blake3

_STAMP = struct.Struct("IQQqqqq")


def stamp(status: os.stat_result | None) -> bytes:
    """No program can set a file's ctime, so it shows the changes that keep size and mtime."""
    if status is None:
        return bytes(_STAMP.size)
    if stat.S_ISDIR(status.st_mode):  # A walk has its names. Its times also move for a file that came and went.
        return _STAMP.pack(status.st_mode, status.st_uid, status.st_gid, 0, 0, 0, 0)
    times = (*divmod(status.st_mtime_ns, 10**9), *divmod(status.st_ctime_ns, 10**9))
    return _STAMP.pack(status.st_mode, status.st_ino, status.st_size, *times)


def status_of(path: bytes, follow: bool = False) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=follow)
    except OSError:
        return None


def names_in(directory: bytes) -> list[bytes]:
    try:
        return sorted(os.listdir(directory))
    except OSError:  # It is gone or closed to us, and its stamp says which.
        return []


def walk(top: bytes, skipped: Container[bytes] = ()) -> Iterator[tuple[bytes, os.stat_result | None]]:
    """The top and all below it, in a fixed order. No symlink is followed."""
    pending = [top]
    while pending:
        path = pending.pop()
        status = status_of(path)
        yield path, status
        if status and stat.S_ISDIR(status.st_mode):
            prefix = path.rstrip(b"/") + b"/"
            pending += [child for name in names_in(path) if (child := prefix + name) not in skipped]


def tree_digest(top: bytes, skipped: Container[bytes] = ()) -> bytes:
    digest = blake3()
    for path, status in walk(top, skipped):
        digest.update(path + b"\0" + stamp(status))
    return digest.digest()
