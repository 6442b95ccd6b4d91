"""Routes each record to the watch whose domain it names, within bounded memory. One thread at a time may use it."""

import sys
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from audit_reader_svc import records
from audit_reader_svc.tally import MAX_PROGRAMS, Mishaps, Subject, Tally
from cagework_core import telemetry
from cagework_core.errors import Exhausted
from cagework_core.linux import audit

_ACCESS, _SYSCALL, _DOMAIN, _SECCOMP, _CONFIG_CHANGE = (
    kind.to_bytes(2, sys.byteorder)
    for kind in (audit.LANDLOCK_ACCESS, audit.SYSCALL, audit.LANDLOCK_DOMAIN, audit.SECCOMP, audit.CONFIG_CHANGE)
)
_SUBJECT_OVERHEAD, _PROGRAMS_OVERHEAD = 150, 250  # What Python adds to their text.
_MAX_OPEN_EVENTS = 4096
_SWEEP_SECONDS = 60


class Limits(NamedTuple):
    watches: int = 4096
    watch_bytes: int = 28 << 20  # 100,000 paths of 110 bytes.
    total_bytes: int = 30 << 20  # Answering a Collect takes up to twice as much on top.
    # A watch is idle before its canary and after its count. It is dropped sooner if its place is needed.
    idle_seconds: float = 6 * 3600
    crowded_idle_seconds: float = 120
    running_seconds: float = 30 * 86400  # For those whose count was lost.


class Ledger:
    def __init__(self, limits: Limits, clock: Callable[[], float] = time.monotonic) -> None:
        self.watches: set[Tally] = set()
        self.size = 0
        self.heard = 0  # Landlock's access records, of any domain.
        self.turned_off = 0
        self.probes: dict[bytes, Callable[[], None]] = {}  # By the `comm` of the thread that makes the domain.
        self._limits = limits
        self._clock = clock
        self._swept = clock()
        self._by_handle: dict[str, Tally] = {}
        self._by_nonce: dict[str, Tally] = {}
        self._by_domain: dict[bytes, Tally] = {}
        self._by_creator: dict[tuple[bytes, bytes], Tally] = {}
        self._open_events: dict[bytes, list[tuple[Tally, Subject]]] = {}  # They await the record that names a program.

    def open(self, mishaps: Mishaps) -> Tally:
        crowded = len(self.watches) >= self._limits.watches
        if crowded or self._clock() - self._swept > _SWEEP_SECONDS:
            self._sweep(self._limits.crowded_idle_seconds if crowded else self._limits.idle_seconds)
        if len(self.watches) >= self._limits.watches:
            raise Exhausted(f"the reader is at its limit of {self._limits.watches} watches: try again later")
        tally = Tally(self._clock(), mishaps)
        self.watches.add(tally)
        self._by_handle[tally.handle] = self._by_nonce[tally.nonce] = tally
        return tally

    def claim(self, handle: str) -> Tally | None:
        """A handle works once. The watch goes on until it is closed."""
        return self._by_handle.pop(handle, None)

    def close(self, tally: Tally) -> None:
        """After this, nothing changes the tally."""
        self.watches.remove(tally)
        self._by_handle.pop(tally.handle, None)
        self._by_nonce.pop(tally.nonce, None)
        self._unbind(tally)
        self.size -= tally.size
        for stamp, waiting in list(self._open_events.items()):
            if any(owner is tally for owner, _ in waiting):
                del self._open_events[stamp]

    def feed(self, datagrams: Iterable[bytes]) -> None:
        """Each is a netlink header, "audit(TIME:SERIAL): " and fields. The records of one syscall share that stamp."""
        for datagram in datagrams:
            kind = datagram[4:6]
            stamp, _, text = datagram[16:].partition(b"): ")
            if kind == _ACCESS:
                self._access(stamp, text)
            elif kind == _SYSCALL:
                if waiting := self._open_events.pop(stamp, None):
                    self._name_program(waiting, text.partition(b" exe=")[2].partition(b" ")[0])
            else:
                self._rare(kind, text)

    def _rare(self, kind: bytes, text: bytes) -> None:
        try:
            if kind == _DOMAIN:
                self._domain(text)
            elif kind == _SECCOMP:
                self._seccomp(text)
            elif kind == _CONFIG_CHANGE and text.startswith(b"op=set audit_enabled=0 ") and text.endswith(b" res=1"):
                self.turned_off += 1
        except KeyError, ValueError:  # A kernel that is short of memory leaves fields out.
            telemetry.count("records.malformed")

    def _access(self, stamp: bytes, text: bytes) -> None:
        self.heard += 1
        domain, _, text = text.partition(b" ")
        if (tally := self._by_domain.get(domain)) is None:
            if self._by_nonce and (nonce := records.canary_nonce(text)) in self._by_nonce:
                self._bind(self._by_nonce.pop(nonce), domain)
            return
        tally.records += 1
        if tally.overflow:
            return
        text = text.partition(b" dev=")[0]
        if (subject := tally.subjects.get(text)) is None:
            subject = tally.subjects[text] = Subject()
            self._charge(tally, len(text) + _SUBJECT_OVERHEAD)
        subject.count += 1
        if len(self._open_events) >= _MAX_OPEN_EVENTS:  # The host's rules can suppress the record that they await.
            self._open_events = dict(list(self._open_events.items())[_MAX_OPEN_EVENTS // 2 :])
        self._open_events.setdefault(stamp, []).append((tally, subject))

    def _bind(self, tally: Tally, domain: bytes) -> None:
        tally.domain, tally.records, tally.since = domain, 1, self._clock()
        self._by_domain[domain] = tally

    def _unbind(self, tally: Tally) -> None:
        if tally.domain:
            self._by_domain.pop(tally.domain, None)
        if tally.creator and self._by_creator.get(tally.creator) is tally:
            del self._by_creator[tally.creator]

    def _name_program(self, waiting: list[tuple[Tally, Subject]], program: bytes) -> None:
        for tally, subject in waiting if program not in (b"", b"(null)") else ():
            subject.named += 1
            if program not in subject.programs and len(subject.programs) < MAX_PROGRAMS and not tally.overflow:
                programs = (*subject.programs, program)
                subject.programs = tally.program_lists.setdefault(programs, programs)
                if subject.programs is programs:
                    self._charge(tally, len(program) + _PROGRAMS_OVERHEAD)

    def _domain(self, text: bytes) -> None:
        tally = self._by_domain.get(text.partition(b" ")[0])
        if tally is None and not self.probes:
            return
        found = records.fields(text)
        status = found.get(b"status")
        if tally is None:
            if arrived := self.probes.get(records.string(found.get(b"comm", b""))):
                arrived()
        elif status == b"allocated" and tally.creator is None:
            tally.creator, tally.creator_program = (found[b"pid"], found[b"uid"]), records.string(found[b"exe"])
            self._by_creator[tally.creator] = tally
        elif status == b"deallocated":
            tally.kernel_denials, tally.since = int(found[b"denials"]), self._clock()
            self._unbind(tally)
            tally.counted.set()

    def _seccomp(self, text: bytes) -> None:
        """The uid must match too: a domain can outlive its creator, whose pid then passes to a stranger."""
        if self._by_creator:
            found = records.fields(text)
            if tally := self._by_creator.get((found[b"pid"], found[b"uid"])):
                tally.add_refused_call(records.refused_call(found))

    def _charge(self, tally: Tally, size: int) -> None:
        tally.size += size
        self.size += size
        if tally.size > self._limits.watch_bytes:
            self._let_go(tally, f"the {self._limits.watch_bytes >> 20} MiB that the reader keeps for one run")
        elif self.size > self._limits.total_bytes:  # The largest pays, so that a storm cannot spoil a quiet run.
            largest = max(self.watches, key=lambda watch: watch.size)
            self._let_go(largest, f"its share of the {self._limits.total_bytes >> 20} MiB that the reader keeps")

    def _let_go(self, tally: Tally, room: str) -> None:
        tally.overflow = f"the run's first {len(tally.subjects):,} different denials filled {room}"
        self.size -= tally.size
        tally.subjects, tally.program_lists, tally.size = {}, {}, 0

    def _sweep(self, idle_seconds: float) -> None:
        self._swept = self._clock()
        for tally in list(self._by_handle.values()):
            if self._swept - tally.since > (self._limits.running_seconds if tally.running else idle_seconds):
                self.close(tally)
                telemetry.count("watches.abandoned")
