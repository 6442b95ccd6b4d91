"""What was observed of a run. See evidence.proto and audit_reader_service.proto for the meaning of each field."""

from enum import IntEnum
from typing import NamedTuple


class Gap(IntEnum):
    UNSPECIFIED = 0
    NONE = 1
    NO_READER = 2
    OLD_KERNEL = 3
    AUDIT_OFF = 4
    READER_DEAF = 5
    READER_LOST = 6
    NO_CANARY = 7
    NO_COUNT = 8
    RECORDS_LOST = 9
    NOT_LOGGED = 10
    TOO_MANY_DENIALS = 11
    CAGE_LOST = 12
    CLOSURE_CHANGED = 13


class Denial(NamedTuple):
    path: bytes
    blockers: tuple[str, ...]
    count: int = 1  # type: ignore[assignment]  # Hides tuple.count.
    programs: tuple[bytes, ...] = ()
    peer: str = ""


class RefusedCall(NamedTuple):
    number: int
    arch: int
    action: int


class Evidence(NamedTuple):
    gap: Gap
    detail: str = ""
    canary_seen: bool = False
    kernel_denials: int | None = None
    records: int = 0
    denials: tuple[Denial, ...] = ()
    refused_calls: tuple[RefusedCall, ...] = ()


class Output(NamedTuple):
    path: bytes
    digest: bytes


class Outcome(NamedTuple):
    started: bool
    failure: str = ""
    exit_status: int = 0
    timed_out: bool = False
    output_hash: str = ""
    outputs: tuple[Output, ...] = ()
    opened: tuple[bytes, ...] = ()
    survey_gap: str = ""
    notes: tuple[str, ...] = ()
    changed: bytes = b""


class OpenWatchRequest(NamedTuple):
    pass


class Watch(NamedTuple):
    gap: Gap
    detail: str = ""
    handle: str = ""
    nonce: str = ""


class CollectRequest(NamedTuple):
    handle: str
    wait: float | None = None
