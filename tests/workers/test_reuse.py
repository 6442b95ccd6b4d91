"""What is kept from one worker to the next must carry nothing over."""

import os
import signal
import socket

import pytest

from cagework.workers import spawner
from cagework_core.linux.libc import NUMBERS
from policy_svc import api, cache
from tests.support.processes import running, status_of
from tests.workers.helpers import output, unique_sleep


def supervisors(client, times, **options):
    found = []
    for _ in range(times):
        worker = client.spawn(["sleep", "300"], **options)
        found.append(status_of(worker.pid)["PPid"])
        worker.kill()
        assert worker.wait() == -signal.SIGKILL
    return set(found)


def test_a_cage_is_used_again_only_if_nothing_can_be_left_in_it(client, tmp_path):
    (queues := tmp_path / "ipc.policy").write_text("syscall allow @sysv-ipc\n")
    assert len(supervisors(client, 6, isolate=True)) < 6
    for options in ({"policy": [queues]}, {"network": "loopback"}, {"rw": ["/dev/pts"]}, {"evidence": True}):
        assert len(supervisors(client, 6, isolate=True, **options)) == 6


@pytest.mark.parametrize(
    ("line", "change", "look"),
    [
        ("syscall allow prlimit64", "prlimit --pid 1 --fsize=77; prlimit --pid 1 --fsize", "prlimit --fsize"),
        ("rw /proc", "cd /proc/sys/kernel; echo 77 >domainname; cat domainname", "cat /proc/sys/kernel/domainname"),
    ],
)
def test_what_a_worker_sets_on_its_cage_is_not_the_next_ones(client, tmp_path, line, change, look):
    (lines := tmp_path / "lines.policy").write_text(line)
    options = {"resolved": client.resolve_profile(policy=[lines], ro=["/usr"], programs=["/bin/sh"]), "isolate": True}
    assert all("77" in output(client, ["sh", "-c", change], **options)[1] for _ in range(4))
    found = [output(client, ["sh", "-c", look], **options) for _ in range(4)]
    assert [(status, "77" in text) for status, text in found] == [(0, False)] * 4


def test_workers_that_run_at_once_share_no_namespace(client):
    supervisors(client, 4, isolate=True)
    workers = [client.spawn(["sleep", "300"], isolate=True) for _ in range(6)]
    for kind in ("user", "mnt", "pid", "net", "ipc", "uts"):
        assert len({os.readlink(f"/proc/{worker.pid}/ns/{kind}") for worker in workers}) == len(workers)
    for worker in workers:
        worker.kill()


LEAVE = """
import ctypes, os, signal, sys
for flags in (0, 0x8000):  # With no exit signal, as an heir has none, and then also as the supervisor's own child.
    if not ctypes.PyDLL(None).syscall(*map(ctypes.c_long, (int(sys.argv[1]), flags, 0, 0, 0, 0))):
        os.setsid()
        signal.pause()
print(flush=True)
sys.stdin.read(1)
"""


@pytest.mark.parametrize("isolate", [False, True])
def test_no_kind_of_descendant_is_left_for_the_next_worker(client, isolate):
    command = ["/usr/bin/python3", "-c", LEAVE, str(NUMBERS["clone"]), marker := unique_sleep()]
    ours, theirs = socket.socketpair()
    with ours, theirs:
        for _ in range(5):
            worker = client.spawn(command, ro=["/usr"], isolate=isolate, fds={0: theirs, 1: theirs})
            assert (ours.recv(1), len(running(marker))) == (b"\n", 3)
            ours.sendall(b".")
            assert (worker.wait(), running(marker)) == (0, [])


def test_a_signal_for_one_worker_never_reaches_the_next(client):
    policy = client.resolve_profile(ro=["/usr"], programs=["/bin/sh"])
    for _ in range(20):
        racing = client.spawn(["sh", "-c", ""], resolved=policy)
        racing.kill()
        racing.wait()
        assert output(client, ["sh", "-c", "sleep 0.002; echo alive"], resolved=policy) == (0, "alive\n")


def test_watches_at_which_nobody_can_look_are_given_up(client, monkeypatch):
    given_up, collect = [], spawner.collect
    monkeypatch.setattr(spawner, "collect", lambda *words: given_up.append(words[1].wait) or collect(*words))
    kept = client.spawn(["true"], evidence=True)
    client.spawn(["true"], evidence=True).wait()
    client.spawn(["true"], evidence=True).wait()
    assert given_up == [0]
    assert kept.attempts().complete


def test_without_a_keyring_a_worker_believes_no_entry_of_the_cache(monkeypatch):
    monkeypatch.setattr(cache, "secret", lambda: b"")
    key = ("planted", os.urandom(8))
    cache.cached(key, lambda _: "forged")
    assert cache.cached(key, lambda _: "derived") == "forged"
    assert api.remember(key, lambda _: "derived") == "derived"
