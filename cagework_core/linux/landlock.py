"""Landlock: its rights, the ABI that brought each, and its three syscalls."""

import ctypes
import errno
import os
import stat
import struct
from collections.abc import Callable
from typing import NamedTuple

from cagework_core.linux.libc import NUMBERS, checked, libc, ready_syscall, syscall, words
from cagework_core.linux.process import set_no_new_privs

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE_DIR, REMOVE_FILE, MAKE_CHAR, MAKE_DIR = (1 << n for n in range(8))
MAKE_REG, MAKE_SOCK, MAKE_FIFO, MAKE_BLOCK, MAKE_SYM, REFER, TRUNCATE, IOCTL_DEV = (1 << n for n in range(8, 16))
RESOLVE_UNIX = 1 << 16
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX

BIND_TCP, CONNECT_TCP, BIND_UDP, CONNECT_SEND_UDP = 1, 2, 4, 8
SCOPE_ABSTRACT_UNIX_SOCKET, SCOPE_SIGNAL = 1, 2
LOG_SAME_EXEC_OFF, LOG_NEW_EXEC_ON, LOG_SUBDOMAINS_OFF, TSYNC = 1, 2, 4, 8

AUDIT_ABI = 7
TSYNC_ABI = 8


class Rights(NamedTuple):
    """struct landlock_ruleset_attr"""

    fs: int = 0
    net: int = 0
    scoped: int = 0


_ADDED_BY_ABI = {
    1: Rights(fs=REFER - 1),
    2: Rights(fs=REFER),
    3: Rights(fs=TRUNCATE),
    4: Rights(net=BIND_TCP | CONNECT_TCP),
    5: Rights(fs=IOCTL_DEV),
    6: Rights(scoped=SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL),
    9: Rights(fs=RESOLVE_UNIX),
    10: Rights(net=BIND_UDP | CONNECT_SEND_UDP),
}
LINUX_OF_ABI = dict(enumerate(("5.13", "5.19", "6.2", "6.7", "6.10", "6.12", "6.15", "7.0", "7.1", "7.2", "7.3"), 1))

NOT_BUILT_IN = 0
TURNED_OFF = -1


def abi() -> int:
    """The running kernel's ABI, or NOT_BUILT_IN or TURNED_OFF."""
    try:
        return syscall("landlock_create_ruleset", None, 0, 1)
    except OSError as error:
        return TURNED_OFF if error.errno == errno.EOPNOTSUPP else NOT_BUILT_IN


def describe(found: int) -> str:
    absent = {NOT_BUILT_IN: "no Landlock", TURNED_OFF: "Landlock turned off (add it to lsm= on the boot command line)"}
    return absent.get(found, f"Landlock ABI {found}")


def offered(version: int) -> Rights:
    added = [rights for first, rights in _ADDED_BY_ABI.items() if first <= version]
    return Rights(*map(sum, zip(*added, strict=True)))


class Ruleset:
    """Denies every handled right that no rule allows, once `restrict_self` has run."""

    def __init__(self, handled: Rights) -> None:
        self._handled = handled
        self._rule = ctypes.create_string_buffer(12)
        self.move_to(syscall("landlock_create_ruleset", struct.pack("QQQ", *handled), 24, 0))

    def move_to(self, descriptor: int) -> None:
        """Uses this copy of the ruleset's descriptor from now on."""
        self.descriptor = descriptor
        # A build adds thousands of rules, so all that does not change between them is made once.
        self._add_rule = words(NUMBERS["landlock_add_rule"], self.descriptor, 1, self._rule, 0)

    def allow(self, target: int, rights: int) -> os.stat_result:
        """Allows those of the rights that apply to the open file or directory, and returns its status."""
        status = os.fstat(target)
        rights &= self._handled.fs if stat.S_ISDIR(status.st_mode) else self._handled.fs & FILE_RIGHTS
        if rights:
            struct.pack_into("=Qi", self._rule, 0, rights, target)
            checked(libc.syscall(*self._add_rule), "landlock_add_rule")
        return status

    def restrict_self(self, flags: int = 0) -> None:
        self.ready_restriction(flags)()
        os.close(self.descriptor)

    def ready_restriction(self, flags: int) -> Callable[[], int]:
        """For a process that executes next, which closes the descriptor: all but the last step, which is returned."""
        set_no_new_privs()
        return ready_syscall("landlock_restrict_self", self.descriptor, flags)
