"""A worker's mounts: the host's, read-only outside its `rw` paths.

Landlock does not mediate chmod, chown, utime and xattrs, and a read-only mount refuses them all.
"""

import contextlib
import fcntl
import os
import stat

from cage_svc.apply import open_granted
from cage_svc.plan import Plan
from cagework_core import contract, paths
from cagework_core.errors import BadInput, Unsupported
from cagework_core.linux import files, mounts, namespaces
from cagework_core.text import show

_NO_PROGRAMS = mounts.MS_NOSUID | mounts.MS_NOEXEC
_MEMORY_DEVICES = 1  # The major number of /dev/null and its kin.
_KEPT_FLAGS = os.O_ACCMODE | os.O_PATH | os.O_NONBLOCK | os.O_APPEND


def furnish(plan: Plan) -> None:
    """Sets up the plan's namespaces, which the caller has just entered."""
    try:
        mounts.make_private()  # Else a later mount of the host would arrive writable.
        if plan.namespaces & namespaces.CLONE_NEWPID:
            mounts.mount_proc(b"/proc")
            namespaces.set_hostname(contract.HOSTNAME)
        if b"/dev/pts" in plan.private:
            mounts.mount(b"devpts", b"/dev/pts", b"devpts", _NO_PROGRAMS, b"newinstance,ptmxmode=666,mode=620")
        if plan.loopback:
            namespaces.bring_up_loopback()
        if plan.is_read_only:
            _make_read_only(plan.writable)
        for directory in plan.hidden:
            _hide(directory, plan.writable)
    except OSError as error:
        raise Unsupported(
            f"this cage needs mounts of its own, and the host refuses ({error.strerror}). `cagework doctor` says why"
        ) from None


def _make_read_only(writable: tuple[bytes, ...]) -> None:
    """The copies are taken first, so that each keeps the attributes that the host gave it."""
    copies = []
    for path in writable:
        if (target := open_granted(path)) is None:
            continue
        mode = os.fstat(target).st_mode
        if stat.S_ISDIR(mode) or stat.S_ISREG(mode):
            copies.append((mounts.copy_tree(target), target))
        else:  # Devices, FIFOs and sockets are written through a read-only mount too.
            os.close(target)
    mounts.set_attributes(b"/", mounts.MOUNT_ATTR_RDONLY)
    for copy, target in copies:
        mounts.attach_tree(copy, target)
        os.close(copy)
        os.close(target)


def _hide(directory: bytes, writable: tuple[bytes, ...]) -> None:
    """The directories above it become mount points, which cannot be renamed to put another in its place."""
    if not os.path.isdir(directory):
        return
    for above in reversed([*paths.ancestors(directory)]):
        if above not in writable and paths.is_covered(above, writable):
            mounts.bind(above, above, read_only=False)
    mounts.mount(b"tmpfs", directory, b"tmpfs", _NO_PROGRAMS | mounts.MS_RDONLY, b"mode=755")


def reenter_directory() -> None:
    """The working directory lies below any mount that was laid over it."""
    try:
        path = os.getcwdb()
        os.chdir(path)
    except OSError:
        if not os.statvfs(b".").f_flag & os.ST_RDONLY:
            raise BadInput("the working directory is out of reach, so it cannot be made read-only") from None


def reopen(descriptor: int, *, regular_files: bool = True) -> None:
    """Moves a descriptor from the host's writable mount to ours, where that closes a way to change what is `ro`.

    From a directory, ".." leads to all of the host. A file that is open for reading could have its mode changed.
    """
    status, flags = os.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL)
    is_directory = stat.S_ISDIR(status.st_mode)
    is_file = regular_files and stat.S_ISREG(status.st_mode) and flags & os.O_ACCMODE == os.O_RDONLY
    is_shared_device = stat.S_ISCHR(status.st_mode) and os.major(status.st_rdev) == _MEMORY_DEVICES
    if not is_directory and not (status.st_nlink and (is_file or is_shared_device or flags & os.O_PATH)):
        return
    path = files.path_of(descriptor)
    with contextlib.suppress(OSError):
        anew = os.open(path, flags & _KEPT_FLAGS | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            if os.path.samestat(os.fstat(anew), status):
                if not flags & os.O_PATH:
                    os.set_blocking(anew, not flags & os.O_NONBLOCK)
                    os.lseek(anew, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(anew, descriptor, os.get_inheritable(descriptor))
                return
        finally:
            os.close(anew)
    if is_directory or status.st_uid == os.geteuid():
        raise BadInput(f"descriptor {descriptor} ({show(path)}) cannot be opened again, and so not be made read-only")
