"""A supervisor: it makes a cage, and runs a worker in it or, if the plan allows, one after the other."""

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
from cage_svc.worker import heir, launch, mounts
from cage_svc.worker.freshness import Freshness
from cagework_core.errors import Unavailable
from cagework_core.linux import capabilities, landlock, namespaces, process
from cagework_core.linux.mounts import detached_tmpfs
from cagework_core.values.worker import Confinement, Ended, Started, Vacated


class Cage(NamedTuple):
    confinement: Confinement
    account: Account | None
    plan: Plan | None = None  # None is the opt-out.
    ruleset: landlock.Ruleset | None = None  # Shared with other workers, so nothing may be added to it.
    freshness: Freshness | None = None
    spare: bool = False


def supervise(cage: Cage, caller: socket.socket) -> Ended:
    """The end of the caller's channel is what kills a worker, so that the supervisor lives to clear up after it."""
    process.set_parent_death_signal(0)
    process.adopt_orphans()
    waiting = _make_cage(cage)
    children = command.watch_children()
    while True:
        ended, its_heir = _run_one(cage.confinement, waiting, caller, children)
        if ended.failure or not (cage.plan and cage.plan.reusable):
            return ended
        channel.send(caller, Vacated(ended))
        channel.is_readable(caller, milliseconds=1)  # The answer's way to the caller needs the processors first.
        if its_heir:
            heir.dismiss(its_heir)
        waiting = waiting._replace(freshness=cage.freshness)


def _run_one(
    confinement: Confinement, waiting: launch.Waiting, caller: socket.socket, children: int
) -> tuple[Ended, int]:
    """The worker's ending, and its heir if that is still there."""
    reports, report = os.pipe()
    if (pid := namespaces.bare_fork()) == 0:
        launch.await_launch(waiting, caller, report)
    os.close(report)
    os.dup2(1, 2)  # /dev/null. A detached worker's supervisor must not hold the service's log open.
    marked = confinement.unconfined
    with open(reports, "rb") as pipe:
        host_pid, its_heir = launch.read_pids(pipe)
        started = channel.frame(Started(host_pid, unconfined=marked))
        channel.frame(Vacated(Ended(0)))  # Copies the pages that this takes, while nobody waits.
        failure = pipe.read()
    if not _is_child(pid):  # Only its execve makes it an ordinary one.
        return launch.explain(failure, namespaces.reap_bare(pid))._replace(unconfined=marked), its_heir
    try:
        with contextlib.suppress(OSError):  # The caller has gone, which the wait will find.
            caller.sendall(started)
        if its_heir and not _ends_at_once(pid):
            heir.dismiss(its_heir)
            its_heir = 0
        status, timed_out = _wait(pid, confinement, caller, children)
    finally:
        _kill_descendants(pid)
    return Ended(status if status >= 0 else 128 - status, max(-status, 0), timed_out, unconfined=marked), its_heir


def _ends_at_once(pid: int) -> bool:
    ending = os.pidfd_open(pid)
    try:
        return channel.is_readable(ending, milliseconds=2)
    finally:
        os.close(ending)


def _make_cage(cage: Cage) -> launch.Waiting:
    plan, ruleset, offstage = cage.plan, cage.ruleset, None
    host_proc = os.open("/proc", os.O_RDONLY | os.O_DIRECTORY)
    if plan and plan.namespaces:
        mounts.furnish(plan)
        offstage = detached_tmpfs() if plan.restrict_flags & landlock.LOG_NEW_EXEC_ON else None
    if cage.account:
        become(cage.account)
    if plan and not ruleset:
        ruleset = apply.prepare(plan).ruleset
    capabilities.drop_capabilities()
    process.set_dumpable(False)  # A change of uid sets this to the host's default.
    is_shared = bool(cage.ruleset or (plan and plan.reusable))
    freshness = cage.freshness if cage.spare else None
    return launch.Waiting(plan, ruleset, is_shared, freshness, host_proc, offstage, cage.confinement.unconfined)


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


def _kill_descendants(worker: int) -> None:
    """Orphans become our children, so each round reaches one more generation."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for pid in [-1] if os.getpid() == 1 else _children(worker):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            os.wait()


def _children(worker: int) -> list[int]:
    """Not every kernel lists a process's children, so each pid is asked about. /proc may hide even the worker."""
    candidates = {worker, *map(int, filter(str.isdigit, os.listdir("/proc")))}
    return [pid for pid in candidates if _is_child(pid)]


def _is_child(pid: int) -> bool:
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
