"""A waiting worker's heir: a process that shares its memory, and only sleeps.

execve takes apart the memory that it leaves, which for an interpreter is a fifth of a spawn's time. Memory that has an
heir is left as it is, and is taken apart when nobody waits for that.

An heir is the supervisor's child, and as far out of the worker's reach as the supervisor is. It has no exit signal, so
the wait for the worker's descendants overlooks it.
"""

import os
import resource
import signal
import socket

from cage_svc.plan import Plan
from cagework_core.linux import namespaces


def is_possible(plan: Plan | None) -> bool:
    """Only a pid namespace ends an heir with its supervisor. A limit on processes would count it."""
    if plan is None:
        return False
    return bool(plan.namespaces & namespaces.CLONE_NEWPID) and resource.RLIMIT_NPROC not in dict(plan.limits)


def appoint(report: int) -> int:
    """Returns its pid. `report` is in the post meanwhile: a copy in the heir would hide that execve closes it."""
    sender, receiver = socket.socketpair()
    with sender, receiver:
        socket.send_fds(sender, [b"."], [report])
        os.dup2(sender.fileno(), report)
        try:
            return namespaces.clone_sleeper()
        finally:
            (delivered,) = socket.recv_fds(receiver, 1, 1)[1]
            os.dup2(delivered, report, inheritable=False)
            os.close(delivered)


def dismiss(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    namespaces.reap_bare(pid)
