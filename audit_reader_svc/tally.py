"""What one watch has seen."""

import functools
import secrets
import threading
from typing import NamedTuple

from audit_reader_svc import records
from cagework_core.values.evidence import Denial, RefusedCall

MAX_PROGRAMS = 16
MAX_REFUSED_CALLS = 256

_KILLING_ACTIONS = (0x80000000, 0)


class Mishaps(NamedTuple):
    """Running totals of what makes records go missing. A watch compares those at its end with those at its start."""

    dropped: int = 0
    turned_off: int = 0


class Subject:
    """The records of one domain that have the same text."""

    __slots__ = ("count", "named", "programs")

    def __init__(self) -> None:
        self.count = 0
        self.named = 0  # Those whose program is known. The kernel's count does not cover the records that tell it.
        self.programs: tuple[bytes, ...] = ()  # As the kernel wrote them.


class Tally:
    def __init__(self, now: float, mishaps: Mishaps) -> None:
        self.handle = secrets.token_hex(16)
        self.nonce = secrets.token_hex(16)
        self.mishaps = mishaps
        self.since = now  # When it was opened, bound or counted, whichever came last.
        self.domain: bytes | None = None
        self.creator: tuple[bytes, bytes] | None = None  # Its pid and uid.
        self.creator_program = b""
        self.records = 0
        self.kernel_denials: int | None = None
        self.subjects: dict[bytes, Subject] = {}
        self.program_lists: dict[tuple[bytes, ...], tuple[bytes, ...]] = {}  # Many subjects share each.
        self.refused_calls: dict[RefusedCall, None] = {}
        self.size = 0
        self.overflow = ""  # Why its subjects were let go, if they were.
        self.counted = threading.Event()

    @property
    def running(self) -> bool:
        return self.domain is not None and self.kernel_denials is None

    @property
    def logs_after_exec(self) -> bool:
        """Proved by a record from another program than the one that made the domain."""
        programs = {records.string(program) for programs in self.program_lists for program in programs}
        return bool(self.creator_program and programs - {self.creator_program})

    def add_refused_call(self, call: RefusedCall) -> None:
        """Room is kept for the call that killed the process, however many others came before it."""
        if len(self.refused_calls) < MAX_REFUSED_CALLS - (call.action not in _KILLING_ACTIONS):
            self.refused_calls[call] = None

    def take_denials(self) -> tuple[Denial, ...]:
        """Empties the subjects as it goes, so that a large run is not in memory twice.

        A denial names all its programs or none, since some are excused for the sake of the program that made them.
        """
        subjects = list(reversed(self.subjects.items()))
        self.subjects = {}
        merged: dict[tuple[bytes, tuple[str, ...], str], Denial] = {}
        names = functools.cache(lambda programs: tuple(map(records.string, programs)))
        while subjects:
            text, subject = subjects.pop()
            path, blockers, _, _, peer = records.denial(text)
            count, programs = subject.count, names(subject.programs) if subject.named == subject.count else ()
            # Texts can differ in a field that a denial leaves out, such as the name of a signalled process.
            if earlier := merged.get((path, blockers, peer)):
                count += earlier.count
                programs = tuple(dict.fromkeys(earlier.programs + programs)) if earlier.programs and programs else ()
            merged[path, blockers, peer] = Denial(path, blockers, count, programs[:MAX_PROGRAMS], peer)
        return tuple(merged.values())
