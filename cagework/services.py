"""Finds each service, or starts a private one."""

import importlib
import os
import socket
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cagework_core import sockets
from cagework_core.errors import Unavailable
from cagework_core.text import show

if TYPE_CHECKING:
    from cagework.processes import PrivateDirectory, ServiceProcess
    from cagework_core.rpc.stub import Stub


_DYING_SECONDS = 1.0

_PROTOS = {
    "reader": ("audit_reader_service_pb2", "AuditReader"),
    "policy": ("policy_service_pb2", "PolicyService"),
    "cage": ("cage_service_pb2", "Cage"),
    "verdict": ("verdict_service_pb2", "VerdictService"),
}


def answers(path: str) -> bool:
    """Whether something listens there that we may reach. A socket file alone can be a dead service's."""
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            probe.connect(sockets.address(path))
        except OSError:
            return False
    return True


def find(name: str, *, to_use: bool = False) -> str | None:
    """The socket of a running service. For use, no other cage service stands in for one that has a ceiling."""
    for place in sockets.search_path(name):
        if answers(path := sockets.socket_path(place, name)):
            return path
        if to_use and name == "cage" and (marks := [*filter(os.path.exists, sockets.ceiling_marks(place))]):
            raise Unavailable(
                f"the cage service in {show(place)} has a ceiling and is not running. "
                f"Start it or, to go without the ceiling, remove {' and '.join(map(show, marks))}"
            )
    return None


def attempts() -> Iterator[None]:
    """A first try, a second at once, and more for a moment: the socket of a dying service answers to the last."""
    yield
    deadline = time.monotonic() + _DYING_SECONDS
    yield
    while time.monotonic() < deadline:
        time.sleep(_DYING_SECONDS / 20)
        yield


class Services:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._paths: dict[str, str] = {}
        self._stubs: dict[str, Stub] = {}
        self._retired: list[Stub] = []  # Other threads may still have calls on them.
        self._children: dict[str, ServiceProcess] = {}
        self._starting: set[str] = set()
        self._directory: PrivateDirectory | None = None
        self._closed = False

    def prepare(self, *names: str) -> None:
        """Finds the services anew if they have gone, and starts the missing ones side by side, without waiting."""
        with self._lock:
            if self._closed:
                raise Unavailable("the client is closed")
            for name in names:
                if name in self._starting or self._is_current(name):
                    continue
                if name in self._stubs:
                    self._retired.append(self._stubs.pop(name))
                self._paths[name] = find(name, to_use=True) or self._start(name)

    def stub(self, name: str) -> Stub:
        with self._lock:
            if name in self._stubs and self._stubs[name].is_inherited:
                self.forget(self._stubs[name])
            if name not in self._stubs:
                self.prepare(name)
                os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # Else it chatters when a service stops.
                from cagework_core.rpc.stub import Stub  # Slow, so it overlaps with the start of the services.

                module, service = _PROTOS[name]
                protos = importlib.import_module(f"cagework_core.stubs.{module}").DESCRIPTOR
                if name in self._starting:
                    self._starting.remove(name)
                    self._children[name].wait_until_ready()
                # The reader is the whole host's, whatever each account has installed, and Judge checks its figures.
                descriptor = protos.services_by_name[service]
                self._stubs[name] = Stub(name, self._paths[name], descriptor, refuse_older=name != "reader")
            return self._stubs[name]

    def ask[Reply](self, name: str, method: str, request: object, reply: type[Reply]) -> Reply:
        """A call that is safe to repeat, and so survives the death of the service."""
        for _ in attempts():
            stub = self.stub(name)
            try:
                return stub.call(method, request, reply)
            except Unavailable as error:
                self.forget(stub)
                failure = error
        raise failure

    def forget(self, stub: Stub) -> None:
        """After a failure: the next use finds the service anew, on a connection with no back-off."""
        with self._lock:
            if self._stubs.get(stub.name) is stub:
                self._retired.append(self._stubs.pop(stub.name))

    def close(self) -> None:
        """Also cancels the calls of other threads."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
            # Private services hold nothing that needs an orderly end, and the launcher follows its service.
            for child in self._children.values():
                child.kill()
            for stub in (*self._stubs.values(), *self._retired):
                stub.close()
            for child in self._children.values():
                child.wait()
            if self._directory:
                self._directory.remove()
            self._stubs.clear()

    def _is_current(self, name: str) -> bool:
        """A private service only stands in: a running one that is back has its ceiling, users and limits.

        A private reader stays, since other threads may have watches on it.
        """
        if name not in self._paths or not answers(self._paths[name]):
            return False
        return name == "reader" or name not in self._children or find(name) in (None, self._paths[name])

    def _start(self, name: str) -> str:
        from cagework.processes import PrivateDirectory, ServiceProcess

        self._directory = self._directory or PrivateDirectory()
        if dead := self._children.get(name):
            dead.kill()
            dead.wait()
        self._children[name] = ServiceProcess(name, self._directory.path, held=self._directory.held)
        self._starting.add(name)
        return sockets.socket_path(os.path.abspath(self._directory.path), name)
