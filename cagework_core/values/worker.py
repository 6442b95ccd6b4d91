"""Spawning a worker. See worker.proto for the meaning of each field."""

from typing import NamedTuple

from cagework_core.values.policy import Policy


class Confinement(NamedTuple):
    policy: Policy
    isolate: bool = False
    user: str = ""
    timeout: float = 0
    detach: bool = False
    unconfined: str = ""


class Launch(NamedTuple):
    command: tuple[bytes, ...]
    program: bytes = b""
    env: tuple[bytes, ...] = ()
    directory: bytes = b""
    descriptors: tuple[int, ...] = ()
    nonce: str = ""


class SpawnRequest(NamedTuple):
    confinement: Confinement
    launch: Launch
    ticket: str = ""


class Started(NamedTuple):
    pid: int
    handle: str = ""
    unconfined: str = ""


class Ended(NamedTuple):
    exit_status: int
    signal: int = 0
    timed_out: bool = False
    failure: str = ""
    unconfined: str = ""


class SpawnEvent(NamedTuple):
    started: Started | None = None
    ended: Ended | None = None


class SignalRequest(NamedTuple):
    handle: str
    signal: int


class Signalled(NamedTuple):
    running: bool


class Preparation(NamedTuple):
    """From the gRPC side to the launcher, so in no proto: make this cage, and let it wait for a launch."""

    confinement: Confinement
    watched: bool  # The launch will bring a nonce.
    spare: bool = False  # The launch may come much later.


class Vacated(NamedTuple):
    """From a supervisor, in place of a bare ending: the cage is empty, and takes another launch."""

    ended: Ended
