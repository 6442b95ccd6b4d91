"""Attributes of the calling process."""

import os
from collections.abc import Iterable

from cagework_core.linux.libc import prctl

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_NAME = 15
_PR_SET_NO_NEW_PRIVS = 38


def set_no_new_privs() -> None:
    prctl(_PR_SET_NO_NEW_PRIVS, 1)


def set_parent_death_signal(number: int) -> None:
    """A change of uid or gid clears it, so set it after those."""
    prctl(_PR_SET_PDEATHSIG, number)


def set_dumpable(dumpable: bool) -> None:
    prctl(_PR_SET_DUMPABLE, dumpable)


def set_thread_name(name: bytes) -> None:
    prctl(_PR_SET_NAME, name)


def close_descriptors(keep: Iterable[int]) -> None:
    start = 0
    for descriptor in [*sorted(keep), 2**31 - 1]:
        if start < descriptor:
            os.closerange(start, descriptor)
        start = descriptor + 1
