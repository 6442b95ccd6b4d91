"""Calls on descriptors that `os` has only if Python was built against a recent C library. Portable builds are not."""

from collections.abc import Iterable

from cagework_core.linux.libc import syscall

_MFD_CLOEXEC = 1


def close_descriptors(keep: Iterable[int]) -> None:
    start = 0
    for descriptor in [*sorted(keep), 2**31]:
        if start < descriptor:
            syscall("close_range", start, descriptor - 1, 0)
        start = descriptor + 1


def open_memory_file(name: bytes) -> int:
    return syscall("memfd_create", name, _MFD_CLOEXEC)


def open_process(pid: int) -> int:
    """A pidfd, which becomes readable when the process has ended."""
    return syscall("pidfd_open", pid, 0)
