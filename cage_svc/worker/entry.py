"""A process's way into its namespaces, and its last steps before it becomes the worker."""

import errno
import fcntl
import os
import stat
from collections.abc import Callable, Sequence
from typing import NoReturn

from cage_svc import apply
from cage_svc.launcher.command import not_executed
from cage_svc.plan import Plan
from cagework_core.errors import CageworkError, Unsupported
from cagework_core.linux import capabilities, landlock, namespaces, process

_TERMINAL_RIGHTS = landlock.READ_FILE | landlock.WRITE_FILE | landlock.TRUNCATE | landlock.IOCTL_DEV


def unshare(flags: int) -> None:
    """Whoever may make namespaces does without a user namespace, and so still sees who owns each file."""
    uid, gid = os.geteuid(), os.getegid()
    try:
        if capabilities.holds(capabilities.CAP_SYS_ADMIN) and not flags & namespaces.CLONE_NEWPID:
            namespaces.unshare(flags & ~namespaces.CLONE_NEWUSER)
            return
        namespaces.unshare(flags)
        # After a setuid, a process's files in /proc are root's until it says otherwise.
        dumpable = process.is_dumpable()
        process.set_dumpable(True)
        try:
            namespaces.write_id_maps("self", f"{uid} {uid} 1", f"{gid} {gid} 1", deny_setgroups=True)
        finally:
            process.set_dumpable(dumpable)
    except OSError as error:
        raise Unsupported(
            f"this cage needs namespaces, and the host refuses ({error.strerror}). `cagework doctor` says why"
        ) from None


def standard_rights() -> dict[int, int]:
    """What lets /dev/stdin, /dev/stdout and /dev/stderr be opened, with no more access than the descriptors have."""
    rights = {}
    for descriptor in (0, 1, 2):
        mode, flags = os.fstat(descriptor).st_mode, fcntl.fcntl(descriptor, fcntl.F_GETFL)
        access = flags & os.O_ACCMODE
        if flags & os.O_PATH:
            continue
        if access == os.O_RDWR and os.isatty(descriptor) and not _is_terminal_master(descriptor):
            rights[descriptor] = _TERMINAL_RIGHTS
        elif stat.S_ISREG(mode):
            reading = landlock.READ_FILE if access != os.O_WRONLY else 0
            rights[descriptor] = reading | (landlock.WRITE_FILE | landlock.TRUNCATE if access != os.O_RDONLY else 0)
    return rights


def _is_terminal_master(descriptor: int) -> bool:
    """Its inode is /dev/ptmx, which makes new terminals."""
    return os.fstat(descriptor).st_rdev == os.makedev(5, 2)


def allow_standard(ruleset: landlock.Ruleset, rights: dict[int, int]) -> None:
    for descriptor, access in rights.items():
        try:
            ruleset.allow(descriptor, access)
        except OSError as error:
            if error.errno != errno.EBADFD:  # An anonymous file, which Landlock does not guard.
                raise


class Door:
    """The way from this process into a worker. No plan is no cage.

    The filter admits one execve, by a password that dies with this process's memory.
    """

    def __init__(self, plan: Plan | None) -> None:
        self._password = int.from_bytes(os.urandom(8), signed=True)
        self._seal = apply.ready_seal(plan, self._password) if plan else lambda: None

    def ready(self, program: bytes, command: Sequence[bytes], env: Sequence[bytes]) -> Callable[[], NoReturn]:
        """Returns the last step, which comes after Landlock's."""
        execve = process.ready_execve(program, command, env, self._password)

        def execute() -> NoReturn:
            self._seal()
            try:
                execve()
            except OSError as error:
                raise not_executed(program, error) from None
            raise CageworkError("the policy makes execve return without executing")

        return execute
