"""Lists the files that a build opens, with inotify on the view's own overlays. That needs no privilege."""

from cage_svc.build.watches import Watches
from cagework_core import contract
from cagework_core.linux import inotify


class Survey:
    def __init__(self) -> None:
        """The view must be this process's root."""
        self._events = inotify.Inotify()
        self._watches = Watches(self._events)
        self._opened: dict[tuple[int, bytes], None] = {}
        self._gap = ""
        if self._watches.ran_out:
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
        opened = (self._watches.paths[watch] + (b"/" + name if name else b"") for watch, name in self._opened)
        return tuple(path for path in opened if path not in contract.MADE_UP), self._gap
