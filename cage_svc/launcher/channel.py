"""Values and errors between the gRPC side and the launcher's processes, over a Unix stream socket."""

import array  # noqa: F401  # `socket` imports it on first use, when Python's own files are out of reach.
import io
import os
import pickle
import select
import socket
import struct
import sys
from collections.abc import Sequence
from enum import Enum
from typing import Any

from cagework_core.errors import CageworkError, Unavailable

MAX_DESCRIPTORS = 253  # What one message can carry.

_LENGTH = struct.Struct("I")


class _ValuesOnly(pickle.Unpickler):
    """The launcher holds more than its peer, so a message must not be able to call anything in it."""

    def find_class(self, module: str, name: str) -> Any:
        if module == "cagework_core.errors" or module.startswith("cagework_core.values."):
            found = vars(sys.modules[module]).get(name)
            if isinstance(found, type) and issubclass(found, tuple | Enum | CageworkError):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not a value")


def dump(value: object) -> bytes:
    return pickle.dumps(value)


def load(data: bytes) -> Any:
    return _ValuesOnly(io.BytesIO(data)).load()


def frame(value: object) -> bytes:
    data = dump(value)
    return _LENGTH.pack(len(data)) + data


def send(channel: socket.socket, value: object, descriptors: Sequence[int] = (), *, flags: int = 0) -> None:
    data = frame(value)
    sent = socket.send_fds(channel, [data], descriptors) if descriptors else 0
    if sent < len(data):
        channel.sendall(data[sent:], flags)


def receive(channel: socket.socket, start: bytes = b"") -> Any:
    """The next value, of which `start` was read already. An error that was sent is raised."""
    (length,) = _LENGTH.unpack(start + _read(channel, _LENGTH.size - len(start)))
    value = load(_read(channel, length))
    if isinstance(value, CageworkError):
        raise value
    return value


def receive_with_descriptors(channel: socket.socket) -> tuple[Any, list[int]]:
    start, descriptors, _, _ = socket.recv_fds(channel, _LENGTH.size, MAX_DESCRIPTORS)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return receive(channel, start), descriptors


def is_readable(channel: socket.socket, *, milliseconds: int = 0) -> bool:
    events = select.poll()
    events.register(channel, select.POLLIN)
    return bool(events.poll(milliseconds))


def _read(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        try:
            part = channel.recv(size - len(data), socket.MSG_WAITALL)
        except ConnectionResetError:
            part = b""
        if not part:
            raise Unavailable("the run's supervisor ended without an answer")
        data += part
    return data
