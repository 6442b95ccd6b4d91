"""Calling a service with plain values."""

import os
import re
from collections.abc import Iterator
from typing import Any

import grpc

from cagework_core import __version__, sockets
from cagework_core.errors import Unsupported
from cagework_core.rpc import status, wire
from cagework_core.stubs import operations_pb2
from cagework_core.text import show
from cagework_core.values.operations import Counters, CountersRequest

DEADLINE = 600.0
OPERATIONS = operations_pb2.DESCRIPTOR.services_by_name["Operations"]
_OPTIONS = [
    *status.MESSAGE_LIMITS,
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
    # gRPC's own retries can lose a stream whose server stops under it, which then never ends.
    ("grpc.enable_retries", 0),
    # Else a thread is started to receive each stream.
    ("SingleThreadedUnaryStream", 1),
    # A shared connection would keep its back-off, and fail calls to a service that has since come back.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class Replies[Reply]:
    """Those of a call that is under way, as they come.

    It keeps the stub alive. Python's exit can stop a daemon thread that reads them while that holds the channel's lock,
    and the channel's finalizer would then wait for ever.
    """

    def __init__(self, call: Any, stub: Stub) -> None:
        self._call = call
        self._stub = stub

    def __iter__(self) -> Iterator[Reply]:
        try:
            yield from self._call
        except grpc.RpcError as error:
            raise status.from_status(error, self._stub.name) from None

    def close(self) -> None:
        """Cancels the call. Any thread may."""
        self._call.cancel()


class Stub:
    """A connection to one service. Failures are raised as cagework's own errors."""

    def __init__(self, name: str, path: str, descriptor: Any, *, refuse_older: bool = False) -> None:
        self.name = name
        self.path = path
        self.channel = grpc.insecure_channel(f"unix:{sockets.address(path)}", _OPTIONS)
        self._pid = os.getpid()
        self._descriptor = descriptor
        self._methods: dict[str, Any] = {}
        self._refuses_older = refuse_older
        self._accepted: tuple[int, ...] | None = None

    @property
    def is_inherited(self) -> bool:
        """After a fork its threads are gone, and a new call or a close could wait for them for ever."""
        return os.getpid() != self._pid

    def call[Reply](self, method: str, request: object, reply: type[Reply], deadline: float | None = DEADLINE) -> Reply:
        self.check_release()
        return self._call(self._descriptor, method, request, reply, deadline)

    def stream[Reply](self, method: str, request: object, reply: type[Reply]) -> Replies[Reply]:
        self.check_release()
        return Replies(self._method(self._descriptor, method, type(request), reply)(request), self)

    def converse[Reply](
        self, method: str, requests: Iterator[object], request: type, reply: type[Reply]
    ) -> Replies[Reply]:
        """A thread of gRPC's takes the requests. The caller checks the release before each."""
        return Replies(self._method(self._descriptor, method, request, reply)(requests), self)

    def close(self) -> None:
        if not self.is_inherited:
            self.channel.close()

    def check_release(self) -> None:
        """A service skips the fields that it does not know, and one of them may narrow a cage or void a verdict."""
        # The channel connects again by itself, also to another service that has taken the socket's place.
        if not self._refuses_older or (listener := _identity(self.path)) == self._accepted:
            return
        version = self._call(OPERATIONS, "GetCounters", CountersRequest(), Counters, DEADLINE).version
        if _is_older(version):
            raise Unsupported(
                f"the {self.name} service at {show(self.path)} runs release {show(version)}, which is older than "
                f"this client's {__version__}. Upgrade it, or restart it if that is done"
            )
        self._accepted = listener

    def _call[Reply](
        self, service: Any, method: str, request: object, reply: type[Reply], deadline: float | None
    ) -> Reply:
        try:
            answer: Reply = self._method(service, method, type(request), reply)(request, timeout=deadline)
        except grpc.RpcError as error:
            raise status.from_status(error, self.name) from None
        return answer

    def _method(self, service: Any, name: str, request: type, reply: type) -> Any:
        if name not in self._methods:
            method = service.methods_by_name[name]
            sides = ("stream" if streams else "unary" for streams in (method.client_streaming, method.server_streaming))
            self._methods[name] = getattr(self.channel, "_".join(sides))(
                f"/{service.full_name}/{name}",
                request_serializer=wire.encoder(request, method.input_type),
                response_deserializer=wire.decoder(reply, method.output_type),
            )
        return self._methods[name]


def _identity(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)
    except OSError:  # The call then says what is wrong.
        return ()
    return found.st_ino, found.st_ctime_ns


def _is_older(version: str) -> bool:
    """Releases that differ only in their third number have the same messages."""
    theirs, ours = ([int(number) for number in re.findall("[0-9]+", each)[:2]] for each in (version, __version__))
    return theirs < ours
