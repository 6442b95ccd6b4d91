"""For each profile: what must work and what must not, with exact errnos, for three kinds of program."""

import os
import signal
import subprocess
from errno import EACCES, ECONNREFUSED, EMLINK, ENOSYS, ENOTTY, EOPNOTSUPP, EPERM, EROFS, EXDEV

import pytest

from tests.workers.conftest import COMPILERS
from tests.workers.helpers import snapshot

PROFILES = ("pre-auth", "sftp-worker", "session")
OK, KILL = 0, -signal.SIGSYS

# Rows are in an order in which each also works uncaged. pre-auth is granted nothing.
TABLE = {
    "ordinary": (OK, OK, OK),
    "thread": (OK, OK, OK),
    "fork": (KILL, KILL, OK),
    "exec": (KILL, KILL, OK),
    "read {rw}/file": (EACCES, OK, OK),
    "write {rw}/file": (EACCES, OK, OK),
    "create {rw}/new": (EACCES, OK, OK),
    "list {rw}": (EACCES, OK, OK),
    "truncate {rw}/file": (KILL, OK, OK),
    "mkdir {rw}/folder": (KILL, OK, OK),
    "rename {rw}/new {rw}/folder/new": (KILL, OK, OK),
    "unlink {rw}/folder/new": (KILL, OK, OK),
    "chmod {rw}/file": (KILL, OK, OK),
    "chown {rw}/file": (KILL, OK, OK),
    "utime {rw}/file": (KILL, OK, OK),
    "xattr {rw}/file": (KILL, EOPNOTSUPP, OK),
    "chmod-setuid {rw}/file": (KILL, EPERM, EPERM),
    "create-setuid {rw}/program": (EACCES, EPERM, EPERM),
    "read {ro}/file": (EACCES, OK, OK),
    "write {ro}/file": (EACCES, EROFS, EROFS),
    "create {ro}/new": (EACCES, EROFS, EROFS),
    "truncate {ro}/file": (KILL, EROFS, EROFS),
    "chmod {ro}/file": (KILL, EROFS, EROFS),
    "chattr {ro}/file": (EACCES, ENOTTY, EROFS),
    "link {ro}/file {rw}/link": (KILL, EXDEV, EXDEV),
    "read {no}/file": (EACCES, EACCES, EACCES),
    "list {no}": (EACCES, EACCES, EACCES),
    "chmod {no}/file": (KILL, EROFS, EROFS),
    "chown {no}/file": (KILL, EROFS, EROFS),
    "utime {no}/file": (KILL, EROFS, EROFS),
    "xattr {no}/file": (KILL, EOPNOTSUPP, EROFS),
    "unlink {no}/file": (KILL, EROFS, EROFS),
    "write /dev/null": (EACCES, OK, OK),
    "tcp {tcp}": (KILL, EACCES, EACCES),
    "udp {udp}": (KILL, EACCES, EACCES),
    "unix {unix}": (EACCES, EACCES, EACCES),
    "unix {abstract}": (EACCES, EACCES, EPERM),
    "signal {outsider}": (KILL, KILL, EPERM),
    "limit-other {outsider}": (KILL, KILL, EPERM),
    "ptrace": (KILL, KILL, EPERM),
    "unshare": (KILL, KILL, EPERM),
    "mount": (KILL, KILL, EPERM),
    "io_uring": (KILL, KILL, ENOSYS),
    "keyring": (KILL, KILL, EPERM),
    "sysv": (KILL, KILL, ENOSYS),
    "terminal": (ENOTTY, ENOTTY, OK),
    "inject": (EPERM, EPERM, EPERM),
}


@pytest.fixture
def rows(trees, listeners):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as outsider:
        names = vars(trees) | vars(listeners) | {"outsider": outsider.pid}
        yield {row: row.format(**names).split() for row in TABLE}


@pytest.fixture
def terminal():
    master, slave = os.openpty()
    yield slave
    os.close(master)
    os.close(slave)


@pytest.mark.parametrize("libc", COMPILERS)
def test_control_every_row_works_uncaged(probes, libc, rows, terminal):
    found = {row: subprocess.call([probes[libc], *words], stdin=terminal) for row, words in rows.items()}
    assert found == dict.fromkeys(TABLE, OK)


@pytest.mark.parametrize(("libc", "isolate"), [*((libc, False) for libc in COMPILERS), ("glibc", True)])
@pytest.mark.parametrize("profile", PROFILES)
def test_table(client, probes, trees, rows, terminal, profile, libc, isolate):
    grants = {} if profile == "pre-auth" else {"ro": [trees.ro], "rw": [trees.rw]}
    before = snapshot(trees.ro, trees.no)
    expected = {row: answers[PROFILES.index(profile)] for row, answers in TABLE.items()}
    if isolate:  # These are not even there.
        del expected["signal {outsider}"], expected["unix {abstract}"]
    options = {"profile": profile, "fds": {0: terminal}, "isolate": isolate, **grants}
    assert {row: client.spawn([probes[libc], *rows[row]], **options).wait() for row in expected} == expected
    assert snapshot(trees.ro, trees.no) == before


@pytest.mark.parametrize("isolate", [False, True])
def test_the_network_line_decides(client, probe, listeners, isolate):
    def reach(network):
        options = {"network": network, "isolate": isolate}
        return [client.spawn([probe, kind, getattr(listeners, kind)], **options).wait() for kind in ("tcp", "unix")]

    assert reach("host") == [OK, EACCES]
    assert reach("loopback") == [ECONNREFUSED, EACCES]  # A loopback of its own, where nobody listens.
    assert reach("none") == [EACCES, EACCES]


def test_a_unix_socket_is_reached_by_an_rw_grant_alone(client, probe, listeners):
    assert client.spawn([probe, "unix", listeners.unix], rw=[listeners.unix]).wait() == OK
    assert client.spawn([probe, "unix", listeners.unix], ro=[listeners.unix]).wait() == EACCES


def test_a_policy_that_allows_every_call_still_keeps_ro_and_no_network(client, probe, trees, rows, terminal, tmp_path):
    (profile := tmp_path / "all.policy").write_text("syscall default allow\n")
    expected = {
        "read {ro}/file": OK,
        "chmod {rw}/file": OK,
        "chmod {ro}/file": EROFS,
        "udp {udp}": EACCES,
        "signal {outsider}": EPERM,
        "io_uring": ENOSYS,
        "keyring": EPERM,
        "inject": EPERM,
    }
    options = {"profile": profile, "ro": [trees.ro], "rw": [trees.rw], "fds": {0: terminal}}
    assert {row: client.spawn([probe, *rows[row]], **options).wait() for row in expected} == expected


def test_a_policy_without_metadata_calls_gets_no_namespace_and_no_chattr(client, probe, trees, tmp_path):
    (profile := tmp_path / "plain.policy").write_text("syscall default allow\nsyscall errno EPERM @metadata\n")
    options = {"profile": profile, "ro": [trees.ro]}
    found = [client.spawn([probe, name, trees.ro / "file"], **options).wait() for name in ("read", "write", "chattr")]
    assert found == [OK, EACCES, EPERM]


def test_the_widening_undoes_no_line_of_the_user(client, probes, trees, tmp_path):
    (lines := tmp_path / "strict.policy").write_text("syscall errno EMLINK open openat\n")
    command, options = [probes["static"], "read", trees.ro / "file"], {"profile": "pre-auth", "ro": [trees.ro]}
    assert client.spawn(command, **options).wait() == OK
    assert client.spawn(command, policy=[lines], **options).wait() == EMLINK
