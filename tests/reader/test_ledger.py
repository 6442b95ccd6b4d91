"""The ledger's bookkeeping, on records that a kernel writes only after days, or when it is in trouble."""

import struct
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit_reader_svc import records
from audit_reader_svc.books import close_books
from audit_reader_svc.ledger import Ledger, Limits
from audit_reader_svc.source import Finding
from audit_reader_svc.tally import MAX_PROGRAMS, MAX_REFUSED_CALLS, Mishaps
from cagework_core.errors import Exhausted
from cagework_core.linux import audit
from cagework_core.values.evidence import Denial, Gap

HOUR = 3600
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=80)


def untrusted(raw):
    """As the kernel writes a string."""
    return f'"{raw.decode()}"' if all(0x21 <= byte <= 0x7E and byte != 0x22 for byte in raw) else raw.hex().upper()


class Kernel:
    def __init__(self, **limits):
        self.now, self.serial = 0, 0
        self.ledger = Ledger(Limits(**limits), lambda: self.now)

    def write(self, kind, text):
        header = struct.pack("IHHII", 0, kind, 0, 0, 0)
        self.ledger.feed([header + f"audit(1.000:{self.serial}): {text}".encode()])

    def deny(self, domain, path, program=None, kind=audit.LANDLOCK_ACCESS):
        self.serial += 1
        self.write(kind, f'domain={domain} blockers=fs.read_file path={untrusted(path)} dev="vda" ino={self.serial}')
        if program:
            self.write(audit.SYSCALL, f'pid=1 comm="x" exe={untrusted(program)} key=(null)')

    def run(self, domain):
        tally = self.ledger.open(Mishaps())
        self.deny(domain, f"/cagework-canary-{tally.nonce}".encode())
        self.write(audit.LANDLOCK_DOMAIN, f'domain={domain} status=allocated pid=7 uid=0 exe="/cage" comm="cage"')
        return tally

    def end(self, domain, denials):
        self.write(audit.LANDLOCK_DOMAIN, f"domain={domain} status=deallocated denials={denials}")

    def refuse(self, number, code, uid=0):
        self.write(audit.SECCOMP, f'uid={uid} pid=7 comm="x" arch=c000003e syscall={number} code={code:#x}')

    def books(self, tally):
        self.ledger.close(tally)
        return close_books(tally, Mishaps(), Finding(Gap.NONE), 0)


@SEEDED
@given(st.binary(max_size=40).map(lambda raw: b"/" + raw), st.binary(min_size=1, max_size=20))
def test_any_bytes_come_back(path, program):
    kernel = Kernel()
    tally = kernel.run("a")
    kernel.deny("a", path, program)
    kernel.end("a", 2)
    assert kernel.books(tally).denials == (Denial(path, ("fs.read_file",), 1, (program,)),)


@SEEDED
@given(st.lists(st.tuples(st.sampled_from("ab"), st.booleans())), st.booleans())
def test_complete_means_that_nothing_of_that_domain_was_lost(denials, counted):
    kernel = Kernel()
    tallies = {domain: kernel.run(domain) for domain in "ab"}
    for domain, arrives in denials:
        if arrives:
            kernel.deny(domain, b"/" + domain.encode())
    for domain, tally in tallies.items():
        own = [arrives for owner, arrives in denials if owner == domain]
        if counted:
            kernel.end(domain, len(own) + 1)
        evidence = kernel.books(tally)
        assert (evidence.gap is Gap.NONE) == (counted and all(own))
        assert sum(denial.count for denial in evidence.denials if denial.path[1:] == domain.encode()) == sum(own)


@SEEDED
@given(
    st.sampled_from([audit.LANDLOCK_ACCESS, audit.LANDLOCK_DOMAIN, audit.SECCOMP, audit.SYSCALL, audit.CONFIG_CHANGE]),
    st.lists(
        st.sampled_from(["status=allocated", "status=deallocated", "pid=7", "uid=0", "denials=", "path=F", 'path="'])
        | st.text(max_size=8)
    ),
)
def test_a_broken_record_neither_stops_the_reader_nor_completes_a_run(kind, words):
    kernel = Kernel()
    tally = kernel.run("a")
    kernel.write(kind, " ".join(["domain=a", *words]))
    assert kernel.books(tally).gap is Gap.NO_COUNT


def test_a_message_from_user_space_binds_nothing():
    kernel = Kernel()
    tally = kernel.ledger.open(Mishaps())
    for kind, bound in ((1005, None), (1107, None), (2100, None), (audit.LANDLOCK_ACCESS, b"domain=a")):
        kernel.deny("a", f"/cagework-canary-{tally.nonce}".encode(), kind=kind)
        assert tally.domain == bound


def test_subjects_that_name_the_same_peer_become_one():
    kernel = Kernel()
    tally = kernel.run("a")
    for comm in ("sh", "make"):
        kernel.write(audit.LANDLOCK_ACCESS, f'domain=a blockers=scope.signal opid=9 ocomm="{comm}"')
    assert kernel.books(tally).denials == (Denial(b"", ("scope.signal",), 2, (), "pid 9"),)


@pytest.mark.parametrize(("second", "programs"), [(b"/bin/ld", (b"/sbin/ldconfig", b"/bin/ld")), (None, ())])
def test_a_denial_whose_program_was_lost_is_not_put_down_to_another(second, programs):
    kernel = Kernel()
    tally = kernel.run("a")
    kernel.deny("a", b"/lib/libz.so", b"/sbin/ldconfig")
    kernel.deny("a", b"/lib/libz.so", second)
    kernel.end("a", 3)
    assert kernel.books(tally).denials == (Denial(b"/lib/libz.so", ("fs.read_file",), 2, programs),)


def test_a_count_below_the_records_is_not_complete():
    kernel = Kernel()
    tally = kernel.run("a")
    kernel.deny("a", b"/x")
    kernel.end("a", 1)
    assert kernel.books(tally).gap is Gap.NO_COUNT


@pytest.mark.parametrize(
    ("text", "peer"),
    [
        (b'blockers=fs.change_topology name="/" dev="tmpfs" ino=1', "/"),
        (b'blockers=fs.ioctl_dev path="anon_inode:[x]"', "anon_inode:[x]"),
        (b"blockers=net.connect_tcp", "*:0"),
        (b"blockers=scope.abstract_unix_socket path=001B5B", "@\\x1b["),
        (b"blockers=new.right what=1", "something that the kernel did not name"),
    ],
)
def test_a_subject_that_is_no_path_is_still_named(text, peer):
    assert (records.denial(text).path, records.denial(text).peer) == (b"", peer)


def test_abandoned_watches_go_and_a_build_that_runs_for_days_stays():
    kernel = Kernel()
    unbound, finished, running = kernel.ledger.open(Mishaps()), kernel.run("a"), kernel.run("b")
    kernel.end("a", 1)
    kernel.now = HOUR
    kernel.books(kernel.run("c"))
    assert kernel.ledger.watches == {unbound, finished, running}
    kernel.now = 72 * HOUR
    kernel.books(kernel.run("d"))
    assert kernel.ledger.watches == {running}
    kernel.now = 31 * 24 * HOUR
    kernel.books(kernel.run("e"))
    assert not kernel.ledger.watches


def test_killed_clients_do_not_exhaust_the_watches_for_good():
    kernel = Kernel(watches=2)
    running, _ = kernel.run("a"), kernel.run("b")
    kernel.end("b", 1)
    with pytest.raises(Exhausted):
        kernel.run("c")
    kernel.now = 121
    assert {running, kernel.run("c")} == kernel.ledger.watches


def test_when_memory_runs_out_the_largest_watch_pays():
    kernel = Kernel(total_bytes=1 << 20)
    noisy, quiet = kernel.run("a"), kernel.run("b")
    while kernel.ledger.size < (1 << 20) - 300:
        kernel.deny("a", b"/%d" % kernel.serial)
    kernel.deny("b", b"/" + b"x" * 300)
    kernel.end("a", noisy.records)
    kernel.end("b", 2)
    assert (kernel.books(noisy).gap, kernel.books(quiet).gap) == (Gap.TOO_MANY_DENIALS, Gap.NONE)
    assert kernel.ledger.size == 0


def test_the_ledgers_account_of_its_memory_is_near_the_truth():
    kernel = Kernel()
    tally = kernel.run("a")
    tracemalloc.start()
    for number in range(3000):
        kernel.deny("a", b"/usr/include/%d.h" % number, b"/usr/bin/cc")
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.6 * tally.size < used < 1.1 * tally.size


def test_memory_stays_bounded_without_the_records_that_name_programs():
    kernel = Kernel()
    tally = kernel.run("a")
    tracemalloc.start()
    for _ in range(20_000):
        kernel.deny("a", b"/x")
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    kernel.end("a", 20_001)
    assert used < 1.5e6
    assert kernel.books(tally).denials == (Denial(b"/x", ("fs.read_file",), 20_000),)


def test_programs_and_refused_calls_are_bounded_but_the_fatal_call_is_kept():
    kernel = Kernel()
    tally = kernel.run("a")
    for number in range(1000):
        kernel.deny("a", b"/x", b"/%d" % number)
        kernel.refuse(number, 0x50000)
    kernel.refuse(-1, 0x80000000)
    evidence = kernel.books(tally)
    assert len(evidence.denials[0].programs) == MAX_PROGRAMS
    assert (len(evidence.refused_calls), evidence.refused_calls[-1].number) == (MAX_REFUSED_CALLS, 0xFFFFFFFF)


def test_a_stranger_with_the_creators_pid_is_not_listened_to():
    kernel = Kernel()
    tally = kernel.run("a")
    kernel.refuse(1, 0x50000)
    kernel.refuse(2, 0x50000, uid=1000)
    kernel.end("a", 1)
    kernel.refuse(3, 0x50000)
    assert [call.number for call in kernel.books(tally).refused_calls] == [1]
