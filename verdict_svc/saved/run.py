"""A run as a file tells it."""

from typing import NamedTuple

from cagework_core.values.build import Layer
from cagework_core.values.policy import Grant
from cagework_core.values.report import Case
from verdict_svc.completeness import Doubt


class Cage(NamedTuple):
    """What the run was given, beside the network of its case."""

    command: tuple[bytes, ...]
    root: bytes
    layers: tuple[Layer, ...]
    grants: tuple[Grant, ...]
    syscalls: tuple[str, ...]


class SavedRun(NamedTuple):
    case: Case  # Without attributions: those are asked anew.
    cage: Cage | None = None  # A hammerd line does not tell it.
    doubt: Doubt | None = None  # Why it is no evidence, whatever its counts say.
    unconfirmed: bool = False  # A clean room disagreed, in a way that the file does not tell.
