"""Making namespaces."""

import ctypes
import fcntl
import os
import struct

from cagework_core.linux.libc import NUMBERS, checked, libc, words

CLONE_NEWNS = 0x00020000
CLONE_NEWCGROUP = 0x02000000
CLONE_NEWUTS = 0x04000000
CLONE_NEWIPC = 0x08000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000
ALL = CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET

_CLONE_VM, _CLONE_PARENT = 0x100, 0x8000
_SIGCHLD = 17
_WCLONE = -(1 << 31)
_AF_INET, _SOCK_DGRAM = 2, 2
_SIOCSIFFLAGS = 0x8914
_SIOCSIFADDR = 0x8916
_IFF_UP = 1

_SLEEPERS_STACK = ctypes.create_string_buffer(32768)  # Room for the frame of a signal.

_holding_gil = ctypes.PyDLL(None, use_errno=True)
for _hook in ("PyOS_BeforeFork", "PyOS_AfterFork_Parent", "PyOS_AfterFork_Child"):
    getattr(ctypes.pythonapi, _hook).restype = None


def unshare(flags: int) -> None:
    checked(libc.unshare(flags), "unshare")


def clone(flags: int) -> int:
    """`os.fork` into new namespaces, so that the child itself is pid 1. Only for a process with one thread."""
    ctypes.pythonapi.PyOS_BeforeFork()
    pid = _clone(flags | _SIGCHLD)
    if pid == 0:
        ctypes.pythonapi.PyOS_AfterFork_Child()
    else:
        ctypes.pythonapi.PyOS_AfterFork_Parent()
    return checked(pid, "clone")


def bare_fork() -> int:
    """`os.fork` without its hooks, which copy many pages. For a process with one thread, and a child that executes.

    The child has no exit signal until its execve gives it SIGCHLD. Till then only `reap_bare` can wait for it.
    """
    return checked(_clone(0), "clone")


def reap_bare(pid: int) -> int:
    """The status, negative for a signal, of a child with no exit signal."""
    return os.waitstatus_to_exitcode(os.waitpid(pid, _WCLONE)[1])


def clone_sleeper() -> int:
    """A sibling that shares this process's memory, has its exit signal, and is in `pause` until a signal ends it."""
    top = ctypes.c_void_p(ctypes.addressof(_SLEEPERS_STACK) + len(_SLEEPERS_STACK) & ~15)
    return checked(libc.clone(libc.pause, top, _CLONE_VM | _CLONE_PARENT, None), "clone")


def _clone(flags: int) -> int:
    pid: int = _holding_gil.syscall(*words(NUMBERS["clone"], flags, 0, 0, 0, 0))
    return pid


def write_id_maps(pid: int | str, uid_map: str, gid_map: str, *, deny_setgroups: bool) -> None:
    """Without CAP_SETGID over the parent namespace, setgroups must be denied."""
    files = ({"setgroups": "deny"} if deny_setgroups else {}) | {"uid_map": uid_map, "gid_map": gid_map}
    for name, content in files.items():
        with open(f"/proc/{pid}/{name}", "wb", buffering=0) as file:
            file.write(content.encode())


def set_hostname(name: str) -> None:
    checked(libc.sethostname(name.encode(), len(name)), "sethostname")


def bring_up_loopback(second_address: bytes = b"") -> None:
    control = checked(libc.socket(_AF_INET, _SOCK_DGRAM, 0), "socket")
    try:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        if second_address:
            fcntl.ioctl(control, _SIOCSIFADDR, struct.pack("16sH2x4s16x", b"lo:1", _AF_INET, second_address))
    finally:
        os.close(control)
