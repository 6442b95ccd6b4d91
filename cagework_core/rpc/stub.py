"""Calling a service with plain values."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import grpc

from cagework_core import sockets
from cagework_core.rpc import status, wire

Reply = TypeVar("Reply")

DEADLINE = 600.0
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


class Replies(Generic[Reply]):
    """Those of a call that is under way, as they come."""

    def __init__(self, call: Any, service: str) -> None:
        self._call = call
        self._service = service

    def __iter__(self) -> Iterator[Reply]:
        try:
            yield from self._call
        except grpc.RpcError as error:
            raise status.from_status(error, self._service) from None

    def close(self) -> None:
        """Cancels the call. Any thread may."""
        self._call.cancel()


class Stub:
    """A connection to one service. Failures are raised as cagework's own errors."""

    def __init__(self, name: str, path: str, descriptor: Any) -> None:
        self.name = name
        self.path = path
        self.channel = grpc.insecure_channel(f"unix:{sockets.address(path)}", _OPTIONS)
        self._descriptor = descriptor
        self._methods: dict[str, Any] = {}

    def call(self, method: str, request: object, reply: type[Reply], deadline: float | None = DEADLINE) -> Reply:
        try:
            answer: Reply = self._method(method, type(request), reply)(request, timeout=deadline)
        except grpc.RpcError as error:
            raise status.from_status(error, self.name) from None
        return answer

    def stream(self, method: str, request: object, reply: type[Reply]) -> Replies[Reply]:
        return Replies(self._method(method, type(request), reply)(request), self.name)

    def close(self) -> None:
        self.channel.close()

    def _method(self, name: str, request: type, reply: type) -> Any:
        if name not in self._methods:
            method = self._descriptor.methods_by_name[name]
            make = self.channel.unary_stream if method.server_streaming else self.channel.unary_unary
            self._methods[name] = make(
                f"/{self._descriptor.full_name}/{name}",
                request_serializer=wire.encoder(request, method.input_type),
                response_deserializer=wire.decoder(reply, method.output_type),
            )
        return self._methods[name]
