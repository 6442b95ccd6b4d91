"""Values and errors between the gRPC side and the launcher's processes, over a Unix stream socket."""

import io
import pickle
import socket
import struct
import sys
from enum import Enum
from typing import Any

from cagework_core.errors import CageworkError, Unavailable

_LENGTH = struct.Struct("I")


class _ValuesOnly(pickle.Unpickler):
    """The launcher holds more than its peer, so a message must not be able to call anything in it."""

    def find_class(self, module: str, name: str) -> Any:
        if module == "cagework_core.errors" or module.startswith("cagework_core.values."):
            found = vars(sys.modules[module]).get(name)
            if isinstance(found, type) and issubclass(found, tuple | Enum | CageworkError):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not a value")


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """Some versions of Python would send an enum's member as a call of getattr."""
        return (type(value), (value.value,)) if isinstance(value, Enum) else NotImplemented


def send(channel: socket.socket, value: object) -> None:
    _Pickler(data := io.BytesIO()).dump(value)
    channel.sendall(_LENGTH.pack(data.tell()) + data.getvalue())


def receive(channel: socket.socket) -> Any:
    """The next value. An error that was sent is raised."""
    (length,) = _LENGTH.unpack(_read(channel, _LENGTH.size))
    value = _ValuesOnly(io.BytesIO(_read(channel, length))).load()
    if isinstance(value, CageworkError):
        raise value
    return value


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
