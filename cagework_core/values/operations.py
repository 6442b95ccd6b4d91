"""What a service says of itself. See operations.proto for the meaning of each field."""

from typing import NamedTuple


class CountersRequest(NamedTuple):
    pass


class Counter(NamedTuple):
    name: str
    value: int


class Counters(NamedTuple):
    counters: tuple[Counter, ...]
    version: str
    uptime: float
