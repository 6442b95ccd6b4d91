"""A servicer's methods as gRPC handlers.

A servicer has one method for each RPC, named in snake case. It takes the request's value and the call, and
returns the reply's value, or yields them. The annotations say which values those are.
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

    @contextlib.contextmanager
    def __call__(self, method: str) -> Iterator[None]:
        with self._lock:
            self._active += 1
            admitted = self._active <= self._limit
        started, code = time.monotonic(), grpc.StatusCode.CANCELLED
        try:
            if not admitted:
                raise Exhausted(f"the service is at its limit of {self._limit} calls at once: try again later")
            yield
            code = grpc.StatusCode.OK
        except CageworkError as error:
            code, _ = status.to_status(error)
            raise
        finally:
            with self._lock:
                self._active -= 1
            telemetry.count(f"calls.{method}.{code.name.lower()}")
            # No request and no message: either may hold a secret.
            telemetry.log("call", method=method, status=code.name, ms=round((time.monotonic() - started) * 1000, 1))


Admit = Callable[[str], contextlib.AbstractContextManager[object]]


def handlers(descriptor: Any, servicer: object, calls: int | None = None) -> grpc.GenericRpcHandler:
    """With `calls`, at most that many run at once, and each is counted and logged."""
    admit: Admit = _Admission(calls) if calls else contextlib.nullcontext
    methods = {method.name: _handler(method, servicer, admit) for method in descriptor.methods}
    return grpc.method_handlers_generic_handler(descriptor.full_name, methods)


def _handler(method: Any, servicer: object, admit: Admit) -> Any:
    function = getattr(servicer, re.sub(r"(?<=.)(?=[A-Z])", "_", method.name).lower())
    reply = function.__annotations__["return"]
    decode = wire.decoder(function.__annotations__["request"], method.input_type)
    encode = wire.encoder(get_args(reply)[0] if method.server_streaming else reply, method.output_type)

    def unary(data: bytes, call: grpc.ServicerContext) -> bytes:
        with _as_status(call), admit(method.name), _explained(method.name):
            return encode(function(decode(data), call))

    def stream(data: bytes, call: grpc.ServicerContext) -> Iterator[bytes]:
        with _as_status(call), admit(method.name), _explained(method.name):
            yield from map(encode, function(decode(data), call))

    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream)
    return grpc.unary_unary_rpc_method_handler(unary)


@contextlib.contextmanager
def _as_status(call: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except CageworkError as error:
        call.abort(*status.to_status(error))


@contextlib.contextmanager
def _explained(method: str) -> Iterator[None]:
    """Turns every other exception into one of cagework's."""
    try:
        yield
    except CageworkError:
        raise
    except DecodeError as error:
        raise BadInput(f"{method}: {error}") from None
    except Exception as error:
        telemetry.log("internal error", logging.ERROR, traceback=True, method=method)
        raise CageworkError(f"{method} failed: {error!r}") from None
