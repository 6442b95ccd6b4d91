"""Lists the files that a build opens, with inotify on the view's own overlays. That needs no privilege."""

import contextlib
import errno
import os
from collections.abc import Iterator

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
        for path in list(_places()):  # Listed first, since our own listings would fill the queue.
            self._watch(path)

    def _watch(self, path: bytes) -> None:
        with contextlib.suppress(PermissionError, FileNotFoundError):  # The build cannot read it either.
            self._paths[self._events.add_watch(path, inotify.IN_OPEN)] = path


def _places() -> Iterator[bytes]:
    """The directories of the overlays, and the files that are mounted one by one, which report to no directory."""
    pending, root_device = [b"/"], os.stat(b"/").st_dev
    counting = set()  # File systems that are seen to count subdirectories in st_nlink, where 2 thus means none.
    while pending:
        try:
            status = os.lstat(directory := pending.pop())
            if is_overlay := status.st_dev != root_device:
                yield directory
                if status.st_nlink > 2:
                    counting.add(status.st_dev)
                elif status.st_nlink == 2 and status.st_dev in counting:
                    continue
            entries = list(os.scandir(directory))
        except (PermissionError, FileNotFoundError):
            continue
        pending += [e.path for e in entries if e.is_dir(follow_symlinks=False) and e.path not in _UNWATCHED]
        if not is_overlay:
            yield from (entry.path for entry in entries if entry.is_file(follow_symlinks=False))
