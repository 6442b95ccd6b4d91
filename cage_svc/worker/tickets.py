"""The second socket: it takes descriptors, and gives a ticket for them. worker.proto has the wire format."""

import contextlib
import os
import select
import socket
import threading
import time
from collections.abc import Iterable

from cagework_core import sockets, telemetry
from cagework_core.errors import BadInput
from cagework_core.service import clear_socket

MAX_DESCRIPTORS = 64
_VERSION = b"\x01"
_MOST_CONNECTIONS = 1024


class Tickets:
    def __init__(self, directory: str, *, limit: int, lifetime: float) -> None:
        self.path = sockets.socket_path(directory, sockets.DESCRIPTORS)
        clear_socket(self.path, socket.SOCK_SEQPACKET)
        self._limit = limit
        self._lifetime = lifetime
        self._lock = threading.Lock()
        self._held: dict[str, tuple[float, list[int]]] = {}  # Oldest first, with the time at which each expires.
        telemetry.gauge("tickets.open", lambda: len(self._held))

    def start(self) -> None:
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        listener.bind(sockets.address(self.path))
        listener.listen(socket.SOMAXCONN)
        threading.Thread(target=self._serve, args=[listener], daemon=True).start()

    def claim(self, ticket: str) -> list[int]:
        """The descriptors, which the caller must close."""
        self._expire()
        with self._lock:
            held = self._held.pop(ticket, None)
        if held is None:
            raise BadInput("the ticket is unknown: it was used already, or has expired")
        return held[1]

    def _serve(self, listener: socket.socket) -> None:
        events = select.epoll()
        events.register(listener, select.EPOLLIN)
        peers: dict[int, socket.socket] = {}
        while True:
            for descriptor, _ in events.poll(self._expire()):
                if descriptor in peers:
                    if not self._exchange(peers[descriptor]):
                        peers.pop(descriptor).close()
                    continue
                try:
                    peer, _ = listener.accept()
                except OSError:  # Out of descriptors, until a ticket expires or a run ends.
                    time.sleep(0.01)
                    continue
                if len(peers) >= _MOST_CONNECTIONS:
                    peer.close()
                    continue
                peer.setblocking(False)
                peers[peer.fileno()] = peer
                events.register(peer, select.EPOLLIN)

    def _exchange(self, peer: socket.socket) -> bool:
        """False if the connection is over. A peer that does not read its replies loses it."""
        with contextlib.suppress(OSError):
            message, descriptors, flags, _ = socket.recv_fds(peer, 2, MAX_DESCRIPTORS)
            if message or descriptors:
                peer.send(self._issue(message, descriptors, truncated=bool(flags & socket.MSG_CTRUNC)).encode())
                return True
        return False

    def _issue(self, message: bytes, descriptors: list[int], *, truncated: bool) -> str:
        if truncated and len(descriptors) < MAX_DESCRIPTORS:
            refusal = "exhausted the service can hold no more descriptors: try again later"
        elif truncated or message != _VERSION or not descriptors:
            refusal = f"invalid a request is the byte 0x01, with 1 to {MAX_DESCRIPTORS} descriptors"
        elif len(self._held) >= self._limit:
            refusal = f"exhausted the service is at its limit of {self._limit} unclaimed tickets: try again later"
        else:
            ticket = os.urandom(16).hex()
            with self._lock:
                self._held[ticket] = time.monotonic() + self._lifetime, descriptors
            return f"ticket {ticket}"
        close_all(descriptors)
        telemetry.count("tickets.refused")
        return refusal

    def _expire(self) -> float | None:
        """Returns the seconds until the next ticket expires."""
        while True:
            with self._lock:
                if (ticket := next(iter(self._held), None)) is None:
                    return None
                if (left := self._held[ticket][0] - time.monotonic()) > 0:
                    return left
                _, descriptors = self._held.pop(ticket)
            close_all(descriptors)
            telemetry.count("tickets.expired")


def close_all(descriptors: Iterable[int]) -> None:
    for descriptor in descriptors:
        with contextlib.suppress(OSError):  # A file's last close can report a failed write, and still closes.
            os.close(descriptor)
