"""The reader: one thread takes records in, and callers open watches and collect them."""

import errno
import logging
import os
import socket
import threading
import time
from collections.abc import Callable

from audit_reader_svc import probe
from audit_reader_svc.books import close_books
from audit_reader_svc.ledger import Ledger, Limits
from audit_reader_svc.source import Finding, Source
from audit_reader_svc.tally import Mishaps, Tally
from cagework_core import telemetry
from cagework_core.linux import audit
from cagework_core.values.evidence import Evidence, Gap, Watch

DEFAULT_WAIT = 5.0

_LISTENING = Finding(Gap.NONE)
_SILENT = Finding(Gap.AUDIT_OFF, "a trial denial left no record: audit is off, or the host's rules exclude Landlock's")
_SWAMPED = Finding(Gap.RECORDS_LOST, "records come faster than the reader takes them: a trial denial never got through")
_UNKNOWN = Finding(Gap.READER_LOST, "the reader does not know this watch: it was restarted, or the watch has ended")

_TICK = 0.05
# Seconds of silence after which a probe has failed: on a busy host, and when there is already a reason to expect it.
_PATIENCE, _SHORT_PATIENCE = 2.0, 0.25
_LONGEST_PROBE = 30.0
_BEHIND_BYTES = 1 << 20


class Reader:
    def __init__(self, source: Source, limits: Limits) -> None:
        self._link, self._obstacle = source
        self._ledger = Ledger(limits)
        self._lock = threading.Lock()
        self._received = 0
        self._turned_off_when_heard = 0
        self.broken = False  # The thread that takes records has died.
        self.failed, self._fail = os.pipe()  # Readable from then on.

    def start(self) -> None:
        telemetry.gauge("watches.open", lambda: len(self._ledger.watches))
        telemetry.gauge("watches.bytes", lambda: self._ledger.size)
        telemetry.gauge("records.received", lambda: self._received)
        telemetry.gauge("records.denials", lambda: self._ledger.heard)
        telemetry.gauge("audit.turned_off", lambda: self._ledger.turned_off)
        telemetry.gauge("records.lost", lambda: self._queue().dropped)
        telemetry.gauge("queue.bytes", lambda: self._queue().used)
        telemetry.gauge("queue.limit", lambda: self._queue().size)
        if self._link:
            threading.Thread(target=self._take_records, args=[self._link], daemon=True).start()

    def hearing(self, *, catch_up: bool = False) -> Finding:
        """Whether records really arrive. With `catch_up`, all that were written before this call have been taken in.

        The kernel's queue and the socket keep their order, so the probe's own record comes after them.
        """
        if self._link is None:
            return self._obstacle or _SILENT
        name, arrived = probe.new_name(), threading.Event()
        with self._lock:
            self._ledger.probes[name] = arrived.set
        try:
            finding = self._await_probe(name, arrived, catch_up)
        finally:
            with self._lock:
                del self._ledger.probes[name]
        if finding is _LISTENING:
            self._turned_off_when_heard = self._ledger.turned_off
        return finding

    def open_watch(self) -> Watch:
        if (finding := self.hearing()) is not _LISTENING:
            telemetry.count(f"watches.refused.{finding.gap.name.lower()}")
            return Watch(*finding)
        with self._lock:
            tally = self._ledger.open(self._mishaps())
        return Watch(Gap.NONE, "", tally.handle, tally.nonce)

    def collect(self, handle: str, wait: float, wanted: Callable[[], bool]) -> Evidence:
        with self._lock:
            tally = self._ledger.claim(handle)
        evidence = self._settle(tally, wait, wanted) if tally else Evidence(*_UNKNOWN)
        if evidence.gap is Gap.NONE:
            telemetry.count("evidence.complete")
        elif not wait:
            telemetry.count("watches.given_up")
        else:
            telemetry.count(f"evidence.{evidence.gap.name.lower()}")
            telemetry.log("incomplete evidence", logging.WARNING, gap=evidence.gap.name.lower(), detail=evidence.detail)
        return evidence

    def _settle(self, tally: Tally, wait: float, wanted: Callable[[], bool]) -> Evidence:
        started = time.monotonic()
        try:
            hearing = self._await_count(tally, started + wait, wanted) if wait else _LISTENING
        finally:
            with self._lock:
                self._ledger.close(tally)
        return close_books(tally, self._mishaps(), hearing, time.monotonic() - started)

    def _await_count(self, tally: Tally, deadline: float, wanted: Callable[[], bool]) -> Finding:
        if tally.domain is None:
            hearing = self.hearing(catch_up=True)
            if tally.domain is None:
                return hearing
        if self._ledger.turned_off != tally.mishaps.turned_off:  # Then the count may never have been written.
            deadline = min(deadline, time.monotonic() + _SHORT_PATIENCE)
        while not tally.counted.wait(min(_TICK, deadline - time.monotonic())):
            if not wanted():
                break
            if time.monotonic() >= deadline:
                return self.hearing(catch_up=True)  # The count may be stuck behind a storm.
            _collect_socket_garbage()
        return _LISTENING

    def _await_probe(self, name: bytes, arrived: threading.Event, catch_up: bool) -> Finding:
        """Time goes in ticks, so that a pause of this whole process does not count as the kernel's silence."""
        heard, silence = self._ledger.heard, 0.0
        for _ in range(round(_LONGEST_PROBE / _TICK)):
            probe.provoke(name)  # Anew each time: the last one may have been dropped.
            if arrived.wait(_TICK):
                return _LISTENING
            news, heard = self._ledger.heard != heard, self._ledger.heard
            if news and not catch_up:  # The probe is stuck behind others' records, which prove as much.
                return _LISTENING
            silence = 0 if news or self._queue().used > _BEHIND_BYTES else silence + _TICK
            doubted = self._obstacle or self._ledger.turned_off != self._turned_off_when_heard
            if silence >= (_SHORT_PATIENCE if doubted else _PATIENCE):
                return self._obstacle or _SILENT
        return _SWAMPED

    def _queue(self) -> audit.Queue:
        return audit.queue_of(self._link) if self._link else audit.Queue(0, 0, 0)

    def _mishaps(self) -> Mishaps:
        return Mishaps(self._queue().dropped, self._ledger.turned_off)

    def _take_records(self, link: socket.socket) -> None:
        try:
            receiver = audit.Receiver(link)
            while True:
                self._take_batch(receiver)
        except Exception:
            telemetry.log("cannot take records", logging.ERROR, traceback=True)
            self.broken = True
            os.close(self._fail)

    def _take_batch(self, receiver: audit.Receiver) -> None:
        try:
            batch = receiver.receive()
        except InterruptedError:
            return
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
            telemetry.log("queue overflowed", logging.WARNING)  # The socket itself counts what was lost.
            return
        with self._lock:
            self._ledger.feed(batch)
        self._received += len(batch)


def _collect_socket_garbage() -> None:
    """A socket that a run sent over itself keeps its domain alive, until some Unix socket on the host is closed."""
    for end in socket.socketpair():
        end.close()
