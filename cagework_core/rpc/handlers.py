"""A servicer's methods as gRPC handlers.

A servicer has one method for each RPC, named in snake case. It takes the request's value and the call, and
returns the reply's value, or yields them. The annotations say which values those are.
"""

import contextlib
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any, Protocol, get_args

import grpc
from google.protobuf.message import DecodeError

from cagework_core.errors import BadInput, CageworkError
from cagework_core.rpc import status, wire

_log = logging.getLogger(__name__)


class Call(Protocol):
    def is_active(self) -> bool: ...

    def add_callback(self, callback: Callable[[], None]) -> bool:
        """Runs the callback when the call ends, however it ends. False if it has ended already."""


def handlers(descriptor: Any, servicer: object) -> grpc.GenericRpcHandler:
    methods = {method.name: _handler(method, servicer) for method in descriptor.methods}
    return grpc.method_handlers_generic_handler(descriptor.full_name, methods)


def _handler(method: Any, servicer: object) -> Any:
    function = getattr(servicer, re.sub(r"(?<=.)(?=[A-Z])", "_", method.name).lower())
    reply = function.__annotations__["return"]
    decode = wire.decoder(function.__annotations__["request"], method.input_type)
    encode = wire.encoder(get_args(reply)[0] if method.server_streaming else reply, method.output_type)

    def unary(data: bytes, call: grpc.ServicerContext) -> bytes:
        with _as_status(method.name, call):
            return encode(function(decode(data), call))

    def stream(data: bytes, call: grpc.ServicerContext) -> Iterator[bytes]:
        with _as_status(method.name, call):
            yield from map(encode, function(decode(data), call))

    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream)
    return grpc.unary_unary_rpc_method_handler(unary)


@contextlib.contextmanager
def _as_status(method: str, call: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except CageworkError as error:
        call.abort(*status.to_status(error))
    except DecodeError as error:
        call.abort(*status.to_status(BadInput(f"{method}: {error}")))
    except Exception as error:
        _log.exception("%s failed", method)
        call.abort(*status.to_status(CageworkError(f"{method} failed: {error!r}")))
