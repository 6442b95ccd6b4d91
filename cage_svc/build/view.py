"""Makes a build's view and enters it: the root and its layers, what the policy names, and the contract paths."""

import errno
import os
import stat
import sys
from importlib.machinery import PathFinder

from cage_svc.build.merge import Merger
from cage_svc.build.presence import Presence
from cage_svc.build.stage import Stage, in_view, mount_tmpfs, on_stage
from cage_svc.launcher.grant import HostGrant
from cagework_core import contract, paths
from cagework_core.contract import BUILDER_ID
from cagework_core.errors import BadInput, Unsupported
from cagework_core.linux import mounts
from cagework_core.private import private_places
from cagework_core.text import show
from cagework_core.values.build import Job, Layer
from cagework_core.values.policy import Access
from cagework_core.values.run import Mode

_DEVICE_LINKS = {
    b"fd": b"/proc/self/fd",
    b"stdin": b"/proc/self/fd/0",
    b"stdout": b"/proc/self/fd/1",
    b"stderr": b"/proc/self/fd/2",
    b"ptmx": b"pts/ptmx",
}
_NO_PROGRAMS = mounts.MS_NOSUID | mounts.MS_NOEXEC


class ViewBuilder:
    def __init__(self, job: Job, grant: HostGrant, mode: Mode) -> None:
        self._job = job
        layers = [Layer(on_stage(grant.admit_source(source)), target) for source, target in job.view.layers]
        root = grant.admit_source(job.view.root, is_root=True)
        layers.append(Layer(on_stage(root), b"/"))
        self.root = layers[-1].source  # Its path until `enter`.
        self._mode = mode
        presence = Presence(job, private_places(root), clean_room=mode is Mode.CLEAN_ROOM)
        self._stage = Stage()
        if grant.ceiling:  # Else a directory that was admitted could now be swapped for a symlink.
            mounts.set_attributes(on_stage(b"/"), mounts.MOUNT_ATTR_NOSYMFOLLOW)
        # A survey hears of a file through its overlay, which a grafted one is not part of.
        self._merger = Merger(self._stage, presence, layers, graft=mode is not Mode.SURVEY)

    def enter(self) -> int:
        """Makes the view this process's root. Returns an open directory that no path of the view leads to."""
        self._merger.lay_root()
        # Plain directories of one mount, so that hard links and renames work between them.
        for path in contract.WRITABLE:
            _make_own(in_view(path), 0o1777 if path == b"/tmp" else 0o755)
        _make_dev()
        _make_proc()
        self._forget_binary_formats()
        self._expose()
        self._make_private_copies()
        offstage = os.open(self._stage.new_directory(), os.O_PATH)
        mounts.pivot_root(in_view(b"/"))
        sys.meta_path.remove(PathFinder)  # A late import would run the view's code, outside the cage.
        # Only now, when no symlink of the root can lead to the host.
        os.makedirs(b"/etc", exist_ok=True)
        for path, content in contract.MADE_UP.items():
            with open(path, "wb") as file:
                file.write(content.encode())
            os.utime(path, (0, 0))
        return offstage

    def _forget_binary_formats(self) -> None:
        """The kernel runs a registered interpreter, such as qemu-user, with no check by Landlock and no record.

        Mounting binfmt_misc gives this user namespace an empty table of its own, for good.
        """
        try:
            mounts.mount(b"binfmt_misc", self._stage.new_directory(), b"binfmt_misc")
        except OSError as error:
            # A kernel without it has no interpreters. One before 6.7 refuses, and can run no check anyway.
            if self._mode is Mode.CHECK and error.errno != errno.ENODEV:
                raise

    def _expose(self) -> None:
        laid: set[bytes] = set()
        for path in sorted(self._job.view.exposed):
            if paths.is_covered(path, laid) or path in (*contract.WRITABLE, *contract.DEVICES):
                continue
            laid.add(path)
            _make_parents(path)
            source = paths.join(self.root, path)
            if paths.is_within(path, b"/sys") and stat.S_ISDIR(os.lstat(source).st_mode):  # No overlay takes sysfs.
                os.mkdir(in_view(path))
                mounts.bind(source, in_view(path), read_only=True)
            elif not os.path.lexists(in_view(path)):
                self._merger.lay_path(path)
                # The rules of these reach all below them, so there the mount has to keep `ro` true.
                if paths.is_covered(path, (b"/tmp", b"/dev/shm")) and stat.S_ISDIR(os.lstat(source).st_mode):
                    mounts.bind(in_view(path), in_view(path), read_only=True)

    def _make_private_copies(self) -> None:
        """A build changes nothing on the host, so what it may write is a copy that is its own."""
        granted = {path for grant in self._job.policy.grants if grant.access is Access.RW for path in grant.paths}
        for path in sorted(granted - {b"/", *contract.WRITABLE}):
            if paths.is_covered(path, contract.REPLACED) or not os.path.lexists(target := in_view(path)):
                continue
            _make_parents(path)
            status = os.lstat(target)
            if stat.S_ISDIR(status.st_mode) and paths.parent(path) == b"/":  # Too large to copy, and throwaway anyway.
                os.chown(target, BUILDER_ID, BUILDER_ID)
            elif stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):
                mounts.bind(self._stage.copy(target, owner=BUILDER_ID), target, read_only=False)


def _make_own(directory: bytes, mode: int) -> None:
    os.mkdir(directory)
    os.chmod(directory, mode)
    os.chown(directory, BUILDER_ID, BUILDER_ID)


def _make_parents(path: bytes) -> None:
    """Follows no symlink: until the view is the root, one could lead to the host."""
    for directory in reversed(list(paths.ancestors(path))):
        if not os.path.lexists(in_view(directory)):
            os.mkdir(in_view(directory))
        elif not stat.S_ISDIR(os.lstat(in_view(directory)).st_mode):
            raise BadInput(f"{show(path)} is not a resolved path: {show(directory)} is not a directory")


def _make_dev() -> None:
    dev = in_view(b"/dev")
    os.mkdir(dev)
    for device in contract.DEVICES:
        os.mknod(in_view(device))
        mounts.bind(on_stage(device), in_view(device), read_only=True)  # Writes pass; changes of mode do not.
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, dev + b"/" + name)
    os.mkdir(dev + b"/pts")
    mounts.mount(b"devpts", dev + b"/pts", b"devpts", _NO_PROGRAMS, b"newinstance,ptmxmode=666,mode=620")
    os.mkdir(dev + b"/shm")
    mount_tmpfs(dev + b"/shm")
    os.chmod(dev + b"/shm", 0o1777)


def _make_proc() -> None:
    os.mkdir(in_view(b"/proc"))
    try:  # The supervisor is hidden, since its command line tells of the host.
        mounts.mount_proc(in_view(b"/proc"), on_stage(b"/proc"))
    except PermissionError:
        raise Unsupported("cannot mount /proc, as parts of the host's are masked. `cagework doctor` says why") from None
