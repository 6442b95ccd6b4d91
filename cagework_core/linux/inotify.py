"""inotify."""

import os
import struct

from cagework_core.linux.libc import checked, libc

IN_OPEN = 0x20
IN_Q_OVERFLOW = 0x4000

_IN_DONT_FOLLOW = 0x02000000
_EVENT = struct.Struct("iIII")


class Inotify:
    def __init__(self) -> None:
        self.descriptor = checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "inotify_init1")

    def add_watch(self, path: bytes, mask: int) -> int:
        return checked(libc.inotify_add_watch(self.descriptor, path, mask | _IN_DONT_FOLLOW), "inotify_add_watch", path)

    def read(self) -> list[tuple[int, int, bytes]]:
        """The watch, mask and name of each event in the queue."""
        events: list[tuple[int, int, bytes]] = []
        while True:
            try:
                data = os.read(self.descriptor, 1 << 16)
            except BlockingIOError:
                return events
            offset = 0
            while offset < len(data):
                watch, mask, _, length = _EVENT.unpack_from(data, offset)
                offset += _EVENT.size + length
                events.append((watch, mask, data[offset - length : offset].rstrip(b"\0")))
