"""Lists the files that a build opens, with inotify on the view's own overlays. That needs no privilege."""

import errno
import marshal
import math
import os
from collections import deque
from collections.abc import Iterable, Iterator

from cagework_core import contract
from cagework_core.errors import CageworkError
from cagework_core.linux import inotify

_UNWATCHED = frozenset((*contract.REPLACED, b"/sys", b"/tmp"))
_FAIR_SHARES = 3000  # With this many trees left to walk, every other one is about half of the work.


class Survey:
    def __init__(self) -> None:
        """Watches every directory of the view, which must be this process's root."""
        self._events = inotify.Inotify()
        self._paths: dict[int, bytes] = {}
        self._opened: dict[tuple[int, bytes], None] = {}
        self._gap = ""
        self._watch_all()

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
        """The walk is most of what a survey costs, so a second process takes half of it."""
        walk, pending = _Walk(), deque([b"/"])
        top = list(walk.places(pending, until=_FAIR_SHARES))
        ours, theirs = (deque(list(pending)[start::2]) for start in (0, 1))
        with open(os.memfd_create("watches"), "w+b") as handed_back:
            if (helper := os.fork()) == 0:
                try:
                    self._watch(walk.places(theirs))
                    marshal.dump((self._paths, self._gap), handed_back)
                    handed_back.flush()
                    os._exit(0)
                finally:
                    os._exit(1)
            self._watch(walk.places(ours))
            if os.waitpid(helper, 0)[1]:
                raise CageworkError("cannot watch the view's directories")
            handed_back.seek(0)
            watched, gap = marshal.loads(handed_back.read())
        self._paths, self._gap = self._paths | watched, self._gap or gap
        self._watch(top)

    def _watch(self, places: Iterable[bytes]) -> None:
        for path in list(places):  # Listed first, since our own listings would fill the queue.
            try:
                self._paths[self._events.add_watch(path, inotify.IN_OPEN)] = path
            except (PermissionError, FileNotFoundError):  # The build cannot read it either.
                continue
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                self._gap = "the root has more directories than the sysctl fs.inotify.max_user_watches allows"
                return


class _Walk:
    def __init__(self) -> None:
        self._root_device = os.stat(b"/").st_dev
        self._counting: set[int] = set()  # File systems seen to count subdirectories in st_nlink, where 2 means none.

    def places(self, pending: deque[bytes], until: float = math.inf) -> Iterator[bytes]:
        """The directories of the overlays, and the files that are mounted one by one, which report to no directory."""
        while 0 < len(pending) < until:
            try:
                status = os.lstat(directory := pending.popleft())
                if is_overlay := status.st_dev != self._root_device:
                    yield directory
                    if status.st_nlink > 2:
                        self._counting.add(status.st_dev)
                    elif status.st_nlink == 2 and status.st_dev in self._counting:
                        continue
                entries = list(os.scandir(directory))
            except (PermissionError, FileNotFoundError):
                continue
            pending += [e.path for e in entries if e.is_dir(follow_symlinks=False) and e.path not in _UNWATCHED]
            if not is_overlay:
                yield from (entry.path for entry in entries if entry.is_file(follow_symlinks=False))
