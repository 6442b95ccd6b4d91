"""A servicer's methods as gRPC handlers.

A servicer has one method for each RPC, named in snake case. It takes the request's value and the call, and
returns the reply's value, or yields them. The annotations say which values those are. An RPC that is named
with "Each" takes a stream of requests, and each is served, limited and counted as a call of the RPC without that word.
"""

import contextlib
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol, get_args

import grpc
from google.protobuf.message import DecodeError

from cagework_core import telemetry
from cagework_core.errors import BadInput, CageworkError, Exhausted
from cagework_core.rpc import status, wire
from cagework_core.rpc.turns import Turns


class Call(Protocol):
    def is_active(self) -> bool:
        """False once the caller has cancelled or gone, or its deadline has passed."""

    def add_callback(self, callback: Callable[[], None]) -> bool:
        """Runs the callback when the call ends, however it ends. False if it has ended already."""


class _Admission:
    """Limits, counts and logs a service's calls."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._active = 0
        telemetry.gauge("calls.active", lambda: self._active)

    def begin(self) -> None:
        """`end` must follow, also if this raises."""
        with self._lock:
            self._active += 1
            if self._active > self._limit:
                raise Exhausted(f"the service is at its limit of {self._limit} calls at once: try again later")

    def end(self, method: str, code: grpc.StatusCode, seconds: float) -> None:
        with self._lock:
            self._active -= 1
        telemetry.count(f"calls.{method}.{code.name.lower()}")
        # No request and no message: either may hold a secret.
        telemetry.log("call", method=method, status=code.name, ms=round(seconds * 1000, 1))


def handlers(descriptor: Any, servicer: object, turns: Turns, calls: int | None = None) -> grpc.GenericRpcHandler:
    """With `calls`, at most that many run at once, and each is counted and logged."""
    admission = _Admission(calls) if calls else None
    methods = {method.name: _handler(method, servicer, turns, admission) for method in descriptor.methods}
    return grpc.method_handlers_generic_handler(descriptor.full_name, methods)


def _handler(method: Any, servicer: object, turns: Turns, admission: _Admission | None) -> Any:
    name = method.name.removesuffix("Each")
    function = getattr(servicer, re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower())
    reply = function.__annotations__["return"]
    decode = wire.decoder(function.__annotations__["request"], method.input_type)
    encode = wire.encoder(get_args(reply)[0] if method.server_streaming else reply, method.output_type)

    def unary(data: bytes, call: grpc.ServicerContext) -> bytes:
        with _served(name, call, admission):
            return encode(function(decode(data), call))

    def stream(data: bytes, call: grpc.ServicerContext) -> Iterator[bytes]:
        with _served(name, call, admission):
            yield from map(encode, function(decode(data), call))

    def each(requests: Iterator[bytes], call: grpc.ServicerContext) -> Iterator[bytes]:
        for data in turns.of(requests, call):
            yield from stream(data, call)

    if method.client_streaming:
        return grpc.stream_stream_rpc_method_handler(each)
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream)
    return grpc.unary_unary_rpc_method_handler(unary)


@contextlib.contextmanager
def _served(method: str, call: grpc.ServicerContext, admission: _Admission | None) -> Iterator[None]:
    started, code = time.monotonic(), grpc.StatusCode.CANCELLED
    try:
        if admission:
            admission.begin()
        yield
        code = grpc.StatusCode.OK
    except Exception as error:
        code, details = status.to_status(_explain(method, error))
        call.abort(code, details)
    finally:
        if admission:
            admission.end(method, code, time.monotonic() - started)


def _explain(method: str, error: Exception) -> CageworkError:
    if isinstance(error, CageworkError):
        return error
    if isinstance(error, DecodeError):
        return BadInput(f"{method}: {error}")
    telemetry.log("internal error", logging.ERROR, traceback=True, method=method)
    return CageworkError(f"{method} failed: {error!r}")
