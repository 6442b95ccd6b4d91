"""Fills /src with a private copy of a directory, or with the contents of an archive."""

import os
import stat
from types import ModuleType

from cage_svc.build import trees
from cage_svc.launcher import command
from cage_svc.launcher.identity import IdMaps, become_builder
from cagework_core import paths
from cagework_core.contract import BUILDER_ID
from cagework_core.errors import BadInput
from cagework_core.linux import landlock
from cagework_core.linux.descriptors import close_descriptors
from cagework_core.text import show


class Sources:
    """Opened while the host is still in sight, and placed from inside the view."""

    def __init__(self, path: bytes, leave_out: int | None) -> None:
        self._path = path
        self._leave_out = None if leave_out is None else os.fstat(leave_out)
        self._unpacker: ModuleType | None = None
        self.skipped: list[bytes] = []
        try:
            self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise BadInput(f"cannot read the sources {show(path)}: {error.strerror}") from None
        status = os.fstat(self.descriptor)
        if os.path.samestat(status, os.stat(b"/")):
            raise BadInput("the sources are copied, and so cannot be all of /. Name a directory with --src")
        if not stat.S_ISDIR(status.st_mode):
            from cage_svc.build import archives  # Slow to import, and out of reach once in the view.

            self._unpacker = archives

    def place(self, maps: IdMaps) -> None:
        if self._unpacker:
            self._unpack(self._unpacker, maps)
        else:
            self._copy()
        os.close(self.descriptor)

    def _copy(self) -> None:
        # An --out below the sources must not make them differ from those of a run without it.
        entries = (
            entry
            for entry in trees.walk(self.descriptor)
            if not (self._leave_out and os.path.samestat(entry[1], self._leave_out))
        )
        try:
            self.skipped = trees.copy(entries, self.descriptor, trees.open_directory(b"/src"), owner=BUILDER_ID)
        except OSError as error:
            path = paths.join(self._path, os.fsencode(error.filename or b""))
            raise BadInput(f"cannot copy the sources into memory: {show(path)}: {error.strerror}") from None

    def _unpack(self, archives: ModuleType, maps: IdMaps) -> None:
        """An archive is untrusted input, so it is read by the builder, in a cage that holds /src alone."""

        def unpack(report: int) -> None:
            close_descriptors([0, 1, 2, report, self.descriptor])
            become_builder(maps)
            ruleset = landlock.Ruleset(landlock.offered(landlock.abi()))
            ruleset.allow(trees.open_directory(b"/src"), -1)
            ruleset.restrict_self()
            try:
                archives.unpack(self.descriptor, "/src")
            except Exception as error:  # Each decompressor has errors of its own.
                raise command.NotStarted(command.SETUP_FAILED, show(str(error).partition("\n")[0])) from None

        try:
            _, status = os.waitpid(command.fork_command(unpack), 0)
        except command.NotStarted as error:
            raise BadInput(f"cannot unpack {show(self._path)}: {error}") from None
        if status:
            raise BadInput(f"cannot unpack {show(self._path)}: the unpacker was killed")
