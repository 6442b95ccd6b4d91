"""Lists the files that a build opens, with inotify on the view's own overlays. That needs no privilege."""

import contextlib
import errno
import os

from cagework_core import contract
from cagework_core.linux import inotify

_UNWATCHED = frozenset((*contract.REPLACED, b"/sys", b"/tmp"))


class Survey:
    def __init__(self) -> None:
        """Watches every directory of the view, which must be this process's root."""
        self._events = inotify.Inotify()
        self._paths: dict[int, bytes] = {}
        self._opened: dict[tuple[int, bytes], None] = {}
        self._gap = ""
        try:
            self._watch_all()
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            self._gap = "the root has more directories than the sysctl fs.inotify.max_user_watches allows"
        self._events.read()  # Our own listings.

    def drain(self) -> None:
        for watch, mask, name in self._events.read():
            if mask & inotify.IN_Q_OVERFLOW:
                self._gap = "files were opened faster than the sysctl fs.inotify.max_queued_events allows"
            elif mask == inotify.IN_OPEN:
                self._opened[watch, name] = None

    def finish(self) -> tuple[tuple[bytes, ...], str]:
        """The files in order of first use, and why some may be lacking."""
        self.drain()
        opened = (self._paths[watch] + (b"/" + name if name else b"") for watch, name in self._opened)
        return tuple(path for path in opened if path not in contract.MADE_UP), self._gap

    def _watch_all(self) -> None:
        directories, root_device = [b""], os.stat(b"/").st_dev
        on_root = {b""}
        for directory in directories:  # It grows as we go.
            try:
                entries = list(os.scandir(directory or b"/"))
            except (PermissionError, FileNotFoundError):
                continue
            below = [e.path for e in entries if e.is_dir(follow_symlinks=False) and e.path not in _UNWATCHED]
            directories += below
            if directory in on_root:  # Here files are mounted one by one, and report to no directory.
                on_root.update(path for path in below if os.stat(path).st_dev == root_device)
                for entry in entries:
                    if entry.is_file(follow_symlinks=False):
                        self._watch(entry.path)
        for directory in directories:  # After the listings, which would fill the queue.
            if directory not in on_root:
                self._watch(directory)

    def _watch(self, path: bytes) -> None:
        with contextlib.suppress(PermissionError, FileNotFoundError):  # The build cannot read it either.
            self._paths[self._events.add_watch(path, inotify.IN_OPEN)] = path
