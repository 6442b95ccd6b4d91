"""Trying the kernel's mechanisms, each in a child that can be thrown away."""

import os
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from cagework_core import self_cage
from cagework_core.errors import CageworkError
from cagework_core.linux import landlock
from cagework_core.linux.seccomp import install_filter


class State(StrEnum):
    OK = "ok"
    WARN = "warn"
    FAIL = "fail"
    SKIP = "skip"


class Result(NamedTuple):
    name: str
    state: State
    found: str
    mend: tuple[str, ...] = ()  # Commands, and comments that start with "#".


def in_child(action: Callable[[], object]) -> str:
    """Why the action failed, or nothing. Only for a process with one thread."""
    complaint, complain = os.pipe()
    if (child := os.fork()) == 0:
        status = 1
        try:
            action()
            status = 0
        except Exception as error:
            os.write(complain, str(getattr(error, "strerror", None) or error).encode())
        finally:
            os._exit(status)
    os.close(complain)
    with open(complaint) as pipe:
        text = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return text or (f"the trial ended with status {status}" if status else "")


def try_landlock() -> Result:
    abi = landlock.abi()
    found, needed = landlock.describe(abi), landlock.LINUX_OF_ABI[landlock.AUDIT_ABI]
    upgrade = f"# Boot Linux {needed} or later, built with CONFIG_SECURITY_LANDLOCK."
    if abi == landlock.TURNED_OFF:
        mend = "# Put landlock first in the list of lsm= on the kernel's command line, and reboot. The present list:"
        return Result("landlock", State.FAIL, found, (mend, "cat /sys/kernel/security/lsm"))
    if abi == landlock.NOT_BUILT_IN:
        container = "# In a container, its seccomp profile must also allow Landlock's three system calls."
        return Result("landlock", State.FAIL, f"{found}: nothing can be caged", (upgrade, container))
    ruleset = landlock.Rights(fs=landlock.READ_DIR)
    if failure := _denies(lambda: landlock.Ruleset(ruleset).restrict_self(), lambda: os.listdir("/")):
        return Result("landlock", State.FAIL, f"{found}, but {failure}")
    if abi < landlock.AUDIT_ABI:
        left = ", though `cleanroom` and `survey` can" if abi >= 2 else ""
        return Result("landlock", State.FAIL, f"{found} writes no records, so `check` cannot work{left}", (upgrade,))
    return Result("landlock", State.OK, f"{found}: a trial cage denied a directory")


def try_seccomp() -> Result:
    if failure := _denies(lambda: install_filter(self_cage.read_filter("verdict")), lambda: os.kill(os.getpid(), 0)):
        mend = "# Boot a kernel built with CONFIG_SECCOMP_FILTER, on x86_64 or aarch64."
        return Result("seccomp", State.FAIL, failure, (mend,))
    return Result("seccomp", State.OK, "a trial filter refused a system call")


def _denies(cage: Callable[[], object], attempt: Callable[[], object]) -> str:
    def trial() -> None:
        attempt()  # The control: it works before the cage.
        cage()
        try:
            attempt()
        except PermissionError:
            return
        raise CageworkError("a trial cage denied nothing")

    return in_child(trial)
