"""The C library, and the numbers of the syscalls that it may not wrap."""

import ctypes
import os
from collections.abc import Callable

libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long

MACHINE = os.uname().machine
_NUMBERS = {
    "x86_64": {
        "execve": 59,
        "add_key": 248,
        "keyctl": 250,
        "clone": 56,
        "rt_sigaction": 13,
        "pivot_root": 155,
        "seccomp": 317,
        "memfd_create": 319,
    },
    "aarch64": {
        "execve": 221,
        "add_key": 217,
        "keyctl": 219,
        "clone": 220,
        "rt_sigaction": 134,
        "pivot_root": 41,
        "seccomp": 277,
        "memfd_create": 279,
    },
}
NUMBERS = _NUMBERS.get(MACHINE, {}) | {
    "open_tree": 428,
    "move_mount": 429,
    "fsopen": 430,
    "fsconfig": 431,
    "fsmount": 432,
    "pidfd_open": 434,
    "close_range": 436,
    "openat2": 437,
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}


def checked(result: int, name: str, path: bytes | None = None) -> int:
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}", path)
    return result


def words(*arguments: object) -> list[object]:
    """Arguments for a variadic function, which would leave the high half of a plain int undefined."""
    return [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]


def syscall(name: str, *arguments: object, path: bytes | None = None) -> int:
    return checked(libc.syscall(*words(NUMBERS[name], *arguments)), name, path)


def ready_syscall(name: str, *arguments: object, path: bytes | None = None) -> Callable[[], int]:
    """For a call that someone will wait for: its arguments are converted now."""
    converted = words(NUMBERS[name], *arguments)
    return lambda: checked(libc.syscall(*converted), name, path)


def prctl(option: int, *arguments: object) -> int:
    return checked(libc.prctl(*words(option, *arguments, *[0] * (4 - len(arguments)))), "prctl")
