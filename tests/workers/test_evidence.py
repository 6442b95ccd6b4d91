"""What a worker tried, with the kernel as witness."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from errno import ENOSYS

import pytest

import cagework
from cagework.host import audit_control
from cagework_core.values.evidence import Gap


def paths(worker):
    return [os.fsdecode(denial.path) for denial in worker.attempts().denials]


@pytest.mark.parametrize("isolate", [False, True])
def test_a_denial_that_the_worker_hid_is_named(client, trees, isolate):
    script = f"cat {trees.ro}/file; cat {trees.no}/file 2>/dev/null; true"
    worker = client.spawn(["sh", "-c", script], ro=["/usr", trees.ro], evidence=True, isolate=isolate)
    assert (worker.wait(), paths(worker)) == (0, [f"{trees.no}/file"])


def test_a_worker_that_may_read_everything_still_has_its_canary(client):
    worker = client.spawn(["true"], rw=["/"], evidence=True)
    assert (paths(worker), worker.attempts().evidence.records) == ([], 1)


def test_each_worker_gets_its_own_denials_and_its_own_fatal_call(client, probe, trees):
    def attempt(words):
        worker = client.spawn([probe, *words], profile="pre-auth", evidence=True)
        return paths(worker), worker.attempts().killed_by, worker.returncode == -signal.SIGSYS

    cases = {
        ("ptrace",): ([], "ptrace", True),
        ("unshare",): ([], "unshare", True),
        ("read", f"{trees.no}/file"): ([f"{trees.no}/file"], "", False),
        ("thread",): ([], "", False),
    }
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(attempt, [*cases] * 3)) == [*cases.values()] * 3


def test_a_call_that_got_an_errno_is_named_too(client, probe):
    assert "ptrace" in client.spawn([probe, "ptrace"], evidence=True).attempts().refused_calls


def test_a_watched_worker_cannot_hide_in_a_domain_of_its_own(client):
    script = "import ctypes; c = ctypes.CDLL(None, use_errno=True); c.syscall(444, 0, 0, 1); exit(ctypes.get_errno())"
    command = ["/usr/bin/python3", "-c", script]
    assert [client.spawn(command, ro=["/usr"], evidence=watched).wait() for watched in (False, True)] == [0, ENOSYS]


def test_no_evidence_is_never_no_denials(client):
    attempts = client.spawn(["true"]).attempts()
    assert not attempts.complete
    with pytest.raises(cagework.Unavailable, match="evidence=True"):
        _ = attempts.denials


@pytest.mark.audit_settings
def test_with_audit_off_the_worker_is_caged_and_its_evidence_has_a_gap(client, probe, trees):
    audit_control.change("enabled", 0)
    worker = client.spawn([probe, "read", trees.no / "file"], evidence=True)
    assert (worker.wait(), worker.attempts().evidence.gap) == (13, Gap.AUDIT_OFF)
    with pytest.raises(cagework.Unavailable):
        _ = worker.attempts().denials
