"""Whether paths still lead to the files that they led to, for much less than a look at each."""

import os
import stat
import time
from collections.abc import Iterable

_SECOND = 10**9
_WORTH_A_SHORTCUT = 4
_SPREAD = 0x9E3779B97F4A7C15  # So that a near inode cannot make up for a near time.

_Stamp = tuple[int, ...] | None


def is_settled(changed: int, now: int) -> bool:
    """A second change within one tick of the file system's clock would leave a change time as it is."""
    tick = _SECOND // 20 if changed % _SECOND else 3 * _SECOND  # Some file systems count in seconds, FAT in twos.
    return changed + tick < now


def listing_stamp(directory: bytes, start: int | None = None) -> int:
    """A number that changes whenever an entry is made, removed or renamed in the directory. 0 if it is missing."""
    try:
        status = os.lstat(directory, dir_fd=start)
    except FileNotFoundError, NotADirectoryError:
        return 0
    return (status.st_ctime_ns + status.st_ino * _SPREAD) % (1 << 64) or 1


class Stamps:
    """Take them before the paths are used. They need not notice a file that is rewritten in place, or mounted over."""

    def __init__(self, paths: Iterable[bytes]) -> None:
        now = time.time_ns()
        siblings: dict[bytes, list[bytes]] = {}
        for path in paths:
            siblings.setdefault(path.rpartition(b"/")[0] + b"/", []).append(path)
        self._single: dict[bytes, _Stamp] = {}
        # No entry of a directory is made, removed or renamed without a change of its time.
        self._groups: list[tuple[bytes, _Stamp, dict[bytes, _Stamp]]] = []
        for directory, members in siblings.items():
            whole = _stamp_directory(directory) if len(members) >= _WORTH_A_SHORTCUT else None
            if whole and is_settled(whole[-1], now):
                self._groups.append((directory, whole, group := {}))
            else:
                group = self._single
            for path in members:
                stamp = _stamp(path)
                (group if stamp and stamp[0] != stat.S_IFLNK else self._single)[path] = stamp

    def hold(self) -> bool:
        return _unchanged(self._single) and all(
            _stamp_directory(directory) == whole or _unchanged(group) for directory, whole, group in self._groups
        )


def _unchanged(stamps: dict[bytes, _Stamp]) -> bool:
    return all(_stamp(path) == stamp for path, stamp in stamps.items())


def _stamp(path: bytes) -> _Stamp:
    try:
        status = os.lstat(path)
        kind = stat.S_IFMT(status.st_mode)
        if kind == stat.S_IFLNK:
            status = os.stat(path)
    except OSError:
        return None
    return kind, status.st_dev, status.st_ino, status.st_ctime_ns if stat.S_ISREG(status.st_mode) else 0


def _stamp_directory(path: bytes) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_ctime_ns
