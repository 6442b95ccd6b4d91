"""The processes that wait in a cage made ahead of its worker."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from errno import ENOENT, EPERM
from pathlib import Path

import pytest

from tests.support.processes import alive, children, eventually, status_of
from tests.workers.helpers import output


def cages(client, **options):
    """The supervisors of a confinement that has repeated, once each is at rest."""
    found, repeats = set(), 0
    while repeats < 8:  # Ready cages take turns, and there are at most that many.
        assert len(found) < 100, "no cage is used twice"
        worker = client.spawn(["sleep", "300"], **options)
        supervisor = int(status_of(worker.pid)["PPid"])
        repeats = repeats + 1 if supervisor in found else 0
        found.add(supervisor)
        worker.kill()
        worker.wait()
    found = set(filter(alive, found))
    eventually(lambda: all(any(map(awaits_launch, children(pid))) for pid in found))
    return found


def awaits_launch(pid):
    try:
        return Path(f"/proc/{pid}/wchan").read_text().startswith("unix_stream")
    except FileNotFoundError:
        return False


def test_an_heir_waits_with_the_worker_and_does_not_stay_beside_it(client):
    supervisors = cages(client, isolate=True)
    assert {len(children(pid)) for pid in supervisors} == {2}
    worker = client.spawn(["sleep", "300"], isolate=True)
    supervisor = int(status_of(worker.pid)["PPid"])
    assert supervisor in supervisors
    eventually(lambda: children(supervisor) == [worker.pid])
    worker.kill()


def test_the_heirs_of_short_workers_are_cleared_away(client):
    supervisors = cages(client, isolate=True)
    assert [client.spawn(["/bin/true"], isolate=True).wait() for _ in range(30)] == [0] * 30
    eventually(lambda: {len(children(pid)) for pid in filter(alive, supervisors)} == {2})


@pytest.mark.parametrize("options", [{}, {"isolate": True, "limits": {"nproc": 50}}])
def test_there_is_no_heir_that_could_outlive_its_supervisor_or_be_counted(client, options):
    assert {len(children(pid)) for pid in cages(client, **options)} == {1}


@pytest.mark.parametrize("isolate", [False, True])
def test_a_waiting_process_that_is_killed_costs_no_worker_its_answer(client, isolate):
    policy = client.resolve_profile(ro=["/usr"], programs=["/bin/sh"])
    waiting = [pid for cage in cages(client, resolved=policy, isolate=isolate) for pid in children(cage)]
    assert waiting
    for pid in waiting:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(map(alive, waiting)))
    found = [output(client, ["sh", "-c", f"echo {n}; exit {n}"], resolved=policy, isolate=isolate) for n in range(8)]
    assert found == [(n, f"{n}\n") for n in range(8)]


REACH = """
import ctypes, os, signal, sys
libc = ctypes.CDLL(None, use_errno=True)
if not (child := os.fork()):
    signal.pause()
for pid in (child, os.getpid() + 1):
    calls = ((libc.kill, pid, 0), (libc.access, b"/proc/%d/mem" % pid, 0), (libc.ptrace, 0x4206, pid, None, None))
    print(*(call(*words) and ctypes.get_errno() for call, *words in calls), flush=True)
sys.stdin.read(1)
"""


def test_an_heir_that_stays_is_out_of_the_workers_reach_and_holds_nothing_of_it(client, tmp_path):
    """A supervisor that is stopped cannot dismiss it. Its pid follows the worker's."""
    (lines := tmp_path / "lines.policy").write_text("syscall allow ptrace")
    policy = client.resolve_profile(policy=[lines], ro=["/usr", "/proc"], programs=["/usr/bin/python3"])
    supervisors = cages(client, resolved=policy, isolate=True)
    ours, theirs = socket.socketpair()
    ours.settimeout(60)
    with ours, theirs, ours.makefile() as answers, ThreadPoolExecutor(1) as other:
        handed = f"socket:[{os.fstat(theirs.fileno()).st_ino}]"
        heirs = {pid for cage in supervisors for pid in children(cage) if not awaits_launch(pid)}
        try:
            for pid in supervisors:
                os.kill(pid, signal.SIGSTOP)
            command, fds = ["/usr/bin/python3", "-c", REACH], {0: theirs, 1: theirs}
            spawned = other.submit(client.spawn, command, resolved=policy, isolate=True, fds=fds)
            assert [answers.readline() for _ in range(2)] == ["0 0 0\n", f"{EPERM} {ENOENT} {EPERM}\n"]
            ((supervisor, worker),) = [
                (cage, pid) for cage in supervisors for pid in children(cage) if handed in descriptors(pid)
            ]
            (heir,) = heirs.intersection(children(supervisor))
            assert (alive(heir), heir == worker, int(status_of(heir)["CapPrm"], 16)) == (True, False, 0)
        finally:
            for pid in supervisors:
                os.kill(pid, signal.SIGCONT)
            ours.sendall(b".")
        assert spawned.result().wait() == 0
    eventually(lambda: not alive(heir))


def descriptors(pid):
    return {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
