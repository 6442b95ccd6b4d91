"""Each way in which the instrument can break, for real and through `cagework check`.

The control is the same build with the instrument whole.
"""

import contextlib
import ctypes
import signal
import sys

import pytest

from cagework.host import audit_control
from cagework_core.linux import landlock
from cagework_core.linux.descriptors import open_process
from cagework_core.values.evidence import Gap
from tests.reader.checks import PAUSE, Check, beside, check
from tests.reader.harness import Reader, Service
from tests.support.command import report
from tests.support.processes import eventually
from verdict_svc.completeness import GAPS

pytestmark = pytest.mark.usefixtures("src")

PIDFD_GETFD = 438


def reads(path, times=1):
    return f"for _ in $(seq {times}); do true <{path}; done"


def assert_gap(found, gap, detail):
    assert (found["verdict"], found["status"], found["denials"]) == ("no_evidence", 4, [])
    assert GAPS[gap].reason in found["reason"]
    assert detail in found["reason"]
    assert found["remedy"] == GAPS[gap].remedy


def assert_impure(found, records):
    assert (found["verdict"], found["evidence"]["records"]) == ("impure", records)


def after(code):
    """A prefix that runs this code in the service's own process, first."""
    run = "sys.argv = sys.argv[4:]; runpy.run_module(sys.argv[0], run_name='__main__')"
    return [sys.executable, "-c", f"import runpy, sys; from cagework_core.linux import landlock, libc; {code}; {run}"]


@pytest.mark.audit_settings
def test_audit_off(secret):
    words = ("check", "--", "sh", "-c", f"echo the build ran; {reads(secret)}")
    assert_impure(report(*words), 2)
    audit_control.change("enabled", audit_control.OFF)
    found = report(*words)
    assert_gap(found, Gap.AUDIT_OFF, "a trial denial left no record")
    assert "the build ran" not in found["log"]


@pytest.mark.audit_settings
@pytest.mark.parametrize(("back_on", "detail"), [(False, "count did not come"), (True, "2 denials, of which 1")])
def test_audit_turned_off_during_the_run(instance, secret, back_on, detail):
    assert_impure(check(instance, reads(secret)), 2)
    with Check(instance, f"{PAUSE}; {reads(secret)}; {PAUSE}") as running:
        with running.paused():
            audit_control.change("enabled", audit_control.OFF)
        with running.paused():
            audit_control.change("enabled", back_on)
        found = running.report()
    assert_gap(found, Gap.AUDIT_OFF, "turned off during the run")
    assert detail in found["reason"]


def test_logging_off_across_exec(instance, secret):
    assert_impure(check(instance, reads(secret, 3)), 4)
    with Service("cage", prefix=after("landlock.LOG_NEW_EXEC_ON = 0")) as cage:
        found = check(instance, reads(secret, 3), beside(cage, instance))
    assert_gap(found, Gap.NOT_LOGGED, "4 denials, of which 1 arrived: logging is off across execve")


def test_logging_turned_off_by_an_ancestor(instance):
    assert check(instance, "true")["verdict"] == "hermetic"
    mute = f"libc.syscall('landlock_restrict_self', -1, {landlock.LOG_SUBDOMAINS_OFF})"
    with Service("cage", prefix=after(mute)) as cage:
        assert_gap(check(instance, "true", beside(cage, instance)), Gap.NO_CANARY, "no record of the canary")


def test_records_lost_by_the_reader(instance, secret):
    with Reader("--queue-mib", "8") as reader:
        env = beside(reader, instance)
        assert_impure(check(instance, reads(secret, 1000), env), 1001)
        with Check(instance, f"{PAUSE}; {reads(secret, 10_000)}; {PAUSE}", env) as running:
            with running.paused():
                reader.process.send_signal(signal.SIGSTOP)
            with running.paused():
                reader.process.send_signal(signal.SIGCONT)
                eventually(lambda: reader.counters()["queue.bytes"] == 0)
            assert_gap(running.report(), Gap.RECORDS_LOST, "the reader's queue overflowed")
        assert reader.counters()["records.lost"] > 0
        assert check(instance, "true", env)["verdict"] == "hermetic"


@pytest.mark.audit_settings
def test_records_lost_by_the_kernel(instance, secret):
    assert_impure(check(instance, reads(secret, 1000)), 1001)
    before = audit_control.read_status()
    assert before.failure != 2, "this host panics when it loses a record"
    audit_control.change("rate_limit", 300)
    with Check(instance, f"{reads(secret, 1000)}; {PAUSE}") as running:
        with running.paused():
            audit_control.change("rate_limit", 0)
        assert_gap(running.report(), Gap.RECORDS_LOST, "its backlog or its rate limit dropped the rest")
    assert audit_control.read_status().lost > before.lost


@pytest.mark.parametrize(("restarted", "detail"), [(False, "did not answer"), (True, "it was restarted")])
def test_reader_killed_during_the_run(instance, restarted, detail):
    with Reader() as reader:
        env = beside(reader, instance)
        assert check(instance, "true", env)["verdict"] == "hermetic"
        with Check(instance, PAUSE, env) as running, contextlib.ExitStack() as successor:
            with running.paused():
                reader.process.kill()
                reader.process.wait()
                if restarted:
                    successor.enter_context(Reader(directory=reader.directory))
            assert_gap(running.report(), Gap.READER_LOST, detail)


def test_reader_in_another_network_namespace(instance):
    assert check(instance, "true")["verdict"] == "hermetic"
    with Reader(prefix=["unshare", "--net"]) as reader:
        assert_gap(check(instance, "true", beside(reader, instance)), Gap.READER_DEAF, "another network namespace")


@pytest.mark.parametrize("let_go", [True, False])
def test_count_never_arrives(instance, let_go):
    """A file that the build opened keeps its domain alive, for as long as anyone holds it."""
    with Check(instance, f"{PAUSE} </dev/zero") as running:
        with running.paused() as sleeper, open(open_process(sleeper)) as process:
            held = open(ctypes.CDLL(None).syscall(PIDFD_GETFD, process.fileno(), 0, 0))  # noqa: SIM115
        with held:
            if let_go:
                held.close()
                assert running.report()["verdict"] == "hermetic"
            else:
                assert_gap(running.report(), Gap.NO_COUNT, "did not come within")
