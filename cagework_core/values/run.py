"""Running a build. See cage_service.proto for the meaning of each field."""

from enum import IntEnum
from typing import NamedTuple

from cagework_core.values.build import Job
from cagework_core.values.evidence import Outcome


class Mode(IntEnum):
    CHECK = 1
    CLEAN_ROOM = 2
    SURVEY = 3


class RunRequest(NamedTuple):
    job: Job
    mode: Mode
    nonce: str = ""
    list_outputs: bool = False


class RunEvent(NamedTuple):
    output: bytes = b""
    outcome: Outcome | None = None
