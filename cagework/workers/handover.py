"""Hands descriptors to the cage service, for a ticket."""

import errno
import os
import socket
from collections.abc import Sequence

from cagework_core import sockets
from cagework_core.errors import BadInput, Exhausted, Unavailable

_PATIENCE = 30.0


def fetch_ticket(cage_socket: str, descriptors: Sequence[int]) -> str:
    path = sockets.socket_path(os.path.dirname(cage_socket), sockets.DESCRIPTORS)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.settimeout(_PATIENCE)
        try:
            link.connect(sockets.address(path))
            socket.send_fds(link, [b"\x01"], descriptors)
            kind, _, text = link.recv(1024).decode().partition(" ")
        except OSError as error:
            if error.errno in (errno.EBADF, errno.EINVAL):
                raise BadInput("a descriptor in `fds` is not open, or they are too many") from None
            raise Unavailable(f"the cage service did not take the descriptors: {error}") from None
    if kind == "ticket":
        return text
    raise {"exhausted": Exhausted, "invalid": BadInput}.get(kind, Unavailable)(text or "the cage service hung up")
