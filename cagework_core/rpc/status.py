"""cagework's errors as gRPC status codes, and back."""

import grpc

from cagework_core.errors import BadInput, CageworkError, Exhausted, Refused, Unavailable, Unsupported

_CODES: dict[type[CageworkError], grpc.StatusCode] = {
    BadInput: grpc.StatusCode.INVALID_ARGUMENT,
    Unsupported: grpc.StatusCode.FAILED_PRECONDITION,
    Refused: grpc.StatusCode.PERMISSION_DENIED,
    Exhausted: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Unavailable: grpc.StatusCode.UNAVAILABLE,
}
_ERRORS = {code: error for error, code in _CODES.items()} | {
    grpc.StatusCode.DEADLINE_EXCEEDED: Unavailable,
    grpc.StatusCode.CANCELLED: Unavailable,
}

MAX_MESSAGE_BYTES = 256 << 20
MESSAGE_LIMITS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
]
# The details travel in a header, and a header past 8 KiB may be dropped with the whole answer.
_MAX_DETAILS = 2000


def to_status(error: CageworkError) -> tuple[grpc.StatusCode, str]:
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), grpc.StatusCode.INTERNAL)
    return code, str(error).encode(errors="backslashreplace")[:_MAX_DETAILS].decode(errors="ignore")


def from_status(error: grpc.RpcError, service: str) -> CageworkError:
    kind = _ERRORS.get(error.code(), CageworkError)
    details = error.details() or error.code().name
    return kind(f"the {service} service did not answer: {details}" if kind is Unavailable else details)
