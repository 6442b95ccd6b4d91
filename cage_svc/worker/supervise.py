"""One worker, as its supervisor runs it: the cage is made first, and then waits for its launch."""

import contextlib
import os
import select
import signal
import socket
import time
from typing import NamedTuple

from cage_svc import apply
from cage_svc.launcher import channel, command
from cage_svc.launcher.identity import Account, become
from cage_svc.plan import Plan
from cage_svc.worker import launch, mounts
from cage_svc.worker.freshness import Freshness
from cagework_core.errors import Unavailable
from cagework_core.linux import capabilities, landlock, process
from cagework_core.linux.mounts import detached_tmpfs
from cagework_core.values.worker import Confinement, Ended, Started


class Cage(NamedTuple):
    confinement: Confinement
    account: Account | None
    plan: Plan | None = None  # None is the opt-out.
    ruleset: landlock.Ruleset | None = None  # Shared with other workers, so nothing may be added to it.
    freshness: Freshness | None = None


def supervise(cage: Cage, caller: socket.socket) -> Ended:
    """The end of the caller's channel is what kills a worker, so that the supervisor lives to clear up after it."""
    process.set_parent_death_signal(0)
    process.adopt_orphans()
    host_proc = os.open("/proc", os.O_RDONLY | os.O_DIRECTORY)
    waiting = _make_cage(cage)
    reports, report = os.pipe()
    if (pid := os.fork()) == 0:
        launch.await_launch(waiting, caller, host_proc, report)
    process.close_descriptors([0, 1, caller.fileno(), reports])
    children = command.watch_children()

    with open(reports, "rb", buffering=0) as pipe:
        host_pid, failure = launch.read_report(pipe.readall())
    marked = cage.confinement.unconfined
    if failure:
        os.waitpid(pid, 0)
        return failure._replace(unconfined=marked)
    with contextlib.suppress(OSError):  # The caller has gone, which the wait will find.
        channel.send(caller, Started(host_pid, unconfined=marked))
    try:
        status, timed_out = _wait(pid, cage.confinement, caller, children)
    finally:
        _kill_descendants()
    return Ended(status if status >= 0 else 128 - status, max(-status, 0), timed_out, unconfined=marked)


def _make_cage(cage: Cage) -> launch.Waiting:
    plan, ruleset, offstage = cage.plan, cage.ruleset, None
    if plan and plan.namespaces:
        mounts.furnish(plan)
        offstage = detached_tmpfs() if plan.restrict_flags & landlock.LOG_NEW_EXEC_ON else None
    if cage.account:
        become(cage.account)
    if plan and not ruleset:
        ruleset = apply.prepare(plan).ruleset
    capabilities.drop_capabilities()
    process.set_dumpable(False)  # A change of uid sets this to the host's default.
    return launch.Waiting(plan, ruleset, bool(cage.ruleset), cage.freshness, offstage, cage.confinement.unconfined)


def _wait(pid: int, confinement: Confinement, caller: socket.socket, children: int) -> tuple[int, bool]:
    """The worker's status, negative for a signal, and whether its time ran out. The caller sends signals' numbers."""
    deadline = time.monotonic() + confinement.timeout if confinement.timeout else float("inf")
    events = select.poll()
    events.register(children, select.POLLIN)
    events.register(caller, select.POLLIN)
    while (status := command.reap(pid)) is None:
        if (left := deadline - time.monotonic()) <= 0:
            return -signal.SIGKILL, True
        for descriptor, _ in events.poll(min(left, 3600) * 1000):
            if descriptor == children:
                os.read(children, 4096)
                continue
            try:
                os.kill(pid, channel.receive(caller))
            except Unavailable:
                if not confinement.detach:
                    return -signal.SIGKILL, False
                events.unregister(caller)
    return status, False


def _kill_descendants() -> None:
    """Orphans become our children, so each round reaches one more generation."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            doomed = [-1] if os.getpid() == 1 else _children()
            for pid in doomed:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            if doomed:
                os.wait()


def _children() -> list[int]:
    """Not every kernel lists a process's children, and each names its parent."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as status:
            if int(status.read(4096).rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found
