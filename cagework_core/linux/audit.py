"""The kernel's audit stream, as a multicast listener gets it."""

import ctypes
import mmap
import socket
import struct
from collections.abc import Sequence
from typing import NamedTuple

from cagework_core.linux.libc import checked, libc

NETLINK_AUDIT = 9
READLOG_GROUP = 1

SYSCALL = 1300
CONFIG_CHANGE = 1305
SECCOMP = 1326
LANDLOCK_ACCESS = 1423
LANDLOCK_DOMAIN = 1424

_SO_ATTACH_FILTER, _SO_RCVBUFFORCE, _SO_MEMINFO, _SO_NETNS_COOKIE = 26, 33, 55, 71
_MSG_WAITFORONE = 0x10000
_LOAD_HALF, _JUMP_IF_EQUAL, _RETURN = 0x28, 0x15, 0x06
_TYPE_OFFSET = 4

_SLOT = 16384  # The longest record holds a path of PATH_MAX bytes, in hex.
_MMSGHDR = struct.Struct("PIPNPNi4xI4x")
_IOVEC = struct.Struct("PN")
_SOCKADDR_NL = struct.Struct("HHII")


class Queue(NamedTuple):
    used: int
    size: int
    dropped: int


def accept_only(link: socket.socket, kinds: Sequence[int]) -> None:
    """Has the kernel discard all other types of record before they take up room."""
    program = [(_LOAD_HALF, 0, 0, _TYPE_OFFSET)]
    for kind in kinds:  # A filter loads in network order.
        program += [(_JUMP_IF_EQUAL, 0, 1, socket.htons(kind)), (_RETURN, 0, 0, 0xFFFFFFFF)]
    program.append((_RETURN, 0, 0, 0))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    link.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(program), ctypes.addressof(code)))


def grow_queue(link: socket.socket, size: int) -> None:
    """Without CAP_NET_ADMIN, the host's net.core.rmem_max is the limit."""
    try:
        link.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, size)
    except PermissionError:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)


def queue_of(link: socket.socket) -> Queue:
    """Bytes waiting, the room for them, and the records that found none."""
    used, size, *_, dropped = struct.unpack("9I", link.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 36))
    return Queue(used, size, dropped)


def network_namespace_of(link: socket.socket) -> bytes:
    return link.getsockopt(socket.SOL_SOCKET, _SO_NETNS_COOKIE, 8)


class Receiver:
    """recvmmsg: one syscall, and one release of the interpreter's lock, for many records."""

    def __init__(self, link: socket.socket, slots: int = 256) -> None:
        self._link = link
        self._slots = slots
        self._starts = range(0, slots * _SLOT, _SLOT)
        self._data = mmap.mmap(-1, slots * _SLOT)
        self._senders = ctypes.create_string_buffer(slots * _SOCKADDR_NL.size)
        self._vectors = ctypes.create_string_buffer(slots * _IOVEC.size)
        self._headers = ctypes.create_string_buffer(slots * _MMSGHDR.size)
        data = ctypes.addressof(ctypes.c_char.from_buffer(self._data))
        for slot, start in enumerate(self._starts):
            sender = ctypes.addressof(self._senders) + slot * _SOCKADDR_NL.size
            vector = ctypes.addressof(self._vectors) + slot * _IOVEC.size
            _IOVEC.pack_into(self._vectors, slot * _IOVEC.size, data + start, _SLOT)
            _MMSGHDR.pack_into(self._headers, slot * _MMSGHDR.size, sender, _SOCKADDR_NL.size, vector, 1, 0, 0, 0, 0)
        self._ports = memoryview(self._senders).cast("B").cast("I")[1::3]
        self._lengths = memoryview(self._headers).cast("B").cast("I")[14::16]

    def receive(self) -> list[bytes]:
        """Waits for datagrams, and returns those that are whole and from the kernel, whose port id is 0."""
        count = libc.recvmmsg(self._link.fileno(), self._headers, self._slots, _MSG_WAITFORONE, None)
        data, lengths = self._data, self._lengths[: checked(count, "recvmmsg")].tolist()
        return [
            data[start : start + length]
            for start, length, port in zip(self._starts, lengths, self._ports, strict=False)
            if port == 0 and length < _SLOT
        ]
