"""A policy: everything that a cage allows. See policy.proto for the meaning of each field."""

from enum import IntEnum
from typing import NamedTuple


class Access(IntEnum):
    RO = 1
    RW = 2
    LIST = 3


class Grant(NamedTuple):
    access: Access
    paths: tuple[bytes, ...]
    why: str = ""
    origin: str = ""


class Expectation(NamedTuple):
    pattern: bytes
    why: str = ""
    origin: str = ""
    shipped: bool = False


class Source(NamedTuple):
    """Text in the syscall language, and where it came from ("session.policy:12")."""

    text: str
    origin: str = ""


class Network(IntEnum):
    NONE = 1
    LOOPBACK = 2
    HOST = 3


class Limit(NamedTuple):
    resource: str
    value: int


class Policy(NamedTuple):
    grants: tuple[Grant, ...] = ()
    expectations: tuple[Expectation, ...] = ()
    syscalls: tuple[Source, ...] = ()
    oci_profile: Source | None = None
    network: Network = Network.NONE
    limits: tuple[Limit, ...] = ()
    needs: tuple[str, ...] = ()
    name: str = ""
