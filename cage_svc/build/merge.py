"""Lays the root and the dependencies into the view, with as few overlays as the host's mounts allow."""

import errno
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Container, Sequence

from cage_svc.build.presence import Presence
from cage_svc.build.stage import Stage, in_view, mount_tmpfs
from cagework_core import paths
from cagework_core.linux import mounts
from cagework_core.values.build import Layer

# A directory of the view is merged from several, the top one first. Each goes with its layer's rank.
Sources = list[tuple[int, bytes]]

_CROWD = 64
_MANY, _BYTES_OF_AN_ENTRY, _WHITEOUTS_FOR_A_MOUNT = 1000, 48, 8  # Estimates, on which only speed depends.
_MOST_GRAFTS = 60_000  # A namespace holds 100,000 mounts.
_SHORTAGES = (errno.ENOMEM, errno.ENOSPC, errno.EMFILE, errno.ENFILE)  # They must not turn denials into absences.


class Merger:
    def __init__(self, stage: Stage, presence: Presence, layers: Sequence[Layer], *, graft: bool) -> None:
        """The layers' sources are paths on the stage, and the last layer is the root."""
        self._stage = stage
        self._presence = presence
        self._root, self._root_rank = layers[-1].source, len(layers) - 1
        self._grafts_left = _MOST_GRAFTS if graft else 0
        self._bound: dict[tuple[int, int], dict[bool, bytes]] = defaultdict(dict)
        self._sparse: list[tuple[bytes, Sources, list[bytes]]] = []
        self._arriving: dict[bytes, Sources] = defaultdict(list)
        for rank, layer in enumerate(layers):
            self._arriving[layer.target].append((rank, layer.source))
        self._branches: dict[bytes, set[bytes]] = defaultdict(set)  # The way from each directory to deeper targets.
        self._passing: dict[bytes, int] = {}  # The rank of the top layer whose target is at or below a path.
        for target, ((rank, _), *_) in self._arriving.items():
            for path in (target, *paths.ancestors(target))[:-1]:
                self._passing.setdefault(path, rank)
                self._branches[paths.parent(path)].add(os.path.basename(path))

    def lay_root(self) -> None:
        self._lay_entries(b"/", self._arriving[b"/"])
        self._lay_sparse()

    def lay_path(self, path: bytes) -> None:
        """Lays one file, symlink or directory that `lay_root` withheld. Its parent must exist."""
        sources = self._arriving[b"/"]
        for directory in reversed(list(paths.ancestors(path))[:-1]):
            sources = self._merged(directory, _children(sources, os.path.basename(directory)))
        self._lay(path, _children(sources, os.path.basename(path)), special=True)
        self._lay_sparse()

    def _lay(self, path: bytes, candidates: Sources, *, special: bool = False) -> None:
        self._make_entry(path, candidates, in_view(path), special=special)()

    def _make_entry(self, path: bytes, candidates: Sources, at: bytes, *, special: bool = False) -> Callable[[], None]:
        """Makes a symlink or a mount point, and returns the step that mounts on it once it is in the view."""
        if path in self._presence.kept_links:
            os.symlink(os.readlink(paths.join(self._root, path)), at)
        elif self._is_directory(path, candidates):
            os.mkdir(at)
            return lambda: self._lay_directory(path, self._merged(path, candidates))
        elif candidates:
            top = candidates[0][1]
            status = os.lstat(top)
            if stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(top), at)
            elif stat.S_ISREG(status.st_mode) or special:
                os.mknod(at)
                return lambda: mounts.bind(self._file_for(path, top, status), in_view(path), read_only=True)
        return lambda: None

    def _file_for(self, path: bytes, source: bytes, status: os.stat_result) -> bytes:
        """A rule binds to the inode, and a mount shares it. So of two names, one granted and one not, one is a copy."""
        by_grant, granted = self._bound[status.st_dev, status.st_ino], self._presence.grants(path)
        if granted not in by_grant:
            by_grant[granted] = self._stage.copy(source) if by_grant and stat.S_ISREG(status.st_mode) else source
        return by_grant[granted]

    def _lay_directory(self, path: bytes, sources: Sources) -> None:
        layers = [source for _, source in sources]
        # The kernel refuses a layer inside another, and on a root that is an overlay it has no room for a bundle.
        nested = any(layer.startswith(layers[-1] + b"/") for layer in layers) and not os.listdir(in_view(path))
        if nested or any(map(self._stage.has_mounts_below, layers)):
            self._lay_entries(path, sources)
            self._copy_attributes(path, sources, in_view(path))
        elif grafts := self._grafts(path, sources):
            self._graft(path, sources, grafts)
        else:
            self._stage.overlay(layers, in_view(path), lambda upper: self._edit(path, sources, upper))
            self._lay_deeper_targets(path, sources)

    def _grafts(self, directory: bytes, sources: Sources) -> dict[bytes, Sources]:
        """The dependencies' entries in a directory that so many share that each is better mounted by itself.

        An overlay asks every layer for every name, so its cost is the product of the two.
        """
        if len(sources) <= _CROWD or not self._grafts_left:
            return {}
        if any(os.statvfs(source).f_flag & os.ST_NOEXEC for _, source in sources):  # A mounted file would keep that.
            return {}
        grafts = {
            name: candidates
            for name, candidates in self._entries(directory, sources).items()
            if name in self._branches.get(directory, ()) or candidates[0][0] != self._root_rank
            if self._presence.shows(paths.join(directory, name))
        }
        if len(grafts) > self._grafts_left:
            return {}
        self._grafts_left -= len(grafts)
        return grafts

    def _graft(self, directory: bytes, sources: Sources, grafts: dict[bytes, Sources]) -> None:
        own = [source for source in sources if source[0] == self._root_rank]
        steps = []

        def fill(upper: bytes) -> None:
            for name, candidates in sorted(grafts.items()):
                steps.append(self._make_entry(paths.join(directory, name), candidates, upper + b"/" + name))
            self._edit(directory, own, upper, done=grafts)

        self._stage.overlay([source for _, source in own], in_view(directory), fill)
        for step in steps:
            step()

    def _lay_entries(self, directory: bytes, sources: Sources) -> None:
        for name, candidates in sorted(self._entries(directory, sources).items()):
            path = paths.join(directory, name)
            if self._presence.shows(path):
                try:
                    self._lay(path, candidates)
                except OSError as error:  # Such as another user's mount, or a file system that overlays do not take.
                    if self._presence.needs(path) or error.errno in _SHORTAGES:
                        raise

    def _lay_deeper_targets(self, directory: bytes, sources: Sources) -> None:
        """A layer that starts below an overlay's top, as a tree's /lib does on a merged root, gets its own."""
        for name in sorted(self._branches.get(directory, ())):
            path, candidates = paths.join(directory, name), _children(sources, name)
            if self._presence.shows(path) and self._is_directory(path, candidates):
                below = self._merged(path, candidates)
                (self._lay_directory if path in self._arriving else self._lay_deeper_targets)(path, below)

    def _edit(self, directory: bytes, sources: Sources, upper: bytes, done: Container[bytes] = ()) -> None:
        """Fills an overlay's upper directory with whiteouts for what must not show, and with the kept symlinks."""
        if self._presence.edits(directory) or directory in self._branches:
            for name, candidates in self._entries(directory, sources).items():
                path, edited = paths.join(directory, name), upper + b"/" + name
                if name in done:
                    continue
                if not self._presence.shows(path):
                    self._stage.white_out(edited)
                elif path in self._presence.kept_links:
                    os.symlink(os.readlink(paths.join(self._root, path)), edited)
                elif (path in self._passing or self._presence.edits(path)) and self._is_directory(path, candidates):
                    os.mkdir(edited)
                    if path not in self._arriving and not self._put_off(path, candidates):
                        self._edit(path, self._merged(path, candidates), edited)
        if sources:
            self._copy_attributes(directory, sources, upper)

    def _put_off(self, directory: bytes, candidates: Sources) -> bool:
        """Where a few files stay among thousands, as of manual pages, mounting those beats hiding the rest."""
        sources = self._merged(directory, candidates)
        entries = sum(os.lstat(source).st_size for _, source in sources) // _BYTES_OF_AN_ENTRY
        survivors = self._presence.survivors(directory) if entries > _MANY and directory not in self._passing else None
        if survivors is None or len(survivors) * _WHITEOUTS_FOR_A_MOUNT > entries:
            return False
        self._sparse.append((directory, sources, survivors))
        return True

    def _lay_sparse(self) -> None:
        while self._sparse:
            directory, sources, survivors = self._sparse.pop()
            mount_tmpfs(in_view(directory))
            for path in survivors:
                self._lay(path, _children(sources, os.path.basename(path)))
            self._copy_attributes(directory, sources, in_view(directory))

    def _copy_attributes(self, directory: bytes, sources: Sources, target: bytes) -> None:
        status = os.stat(sources[-1][1])
        # What root names in a directory that is closed to others must still reach the builder.
        os.chmod(target, stat.S_IMODE(status.st_mode) | (0o555 if self._presence.needs(directory) else 0))
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _entries(self, directory: bytes, sources: Sources) -> dict[bytes, Sources]:
        entries: dict[bytes, Sources] = {name: [] for name in self._branches.get(directory, ())}
        for rank, source in sources:
            try:
                names = os.listdir(source)
            except PermissionError:  # Then the build could not list it either.
                continue
            for name in names:
                entries.setdefault(name, []).append((rank, source + b"/" + name))
        return entries

    def _is_directory(self, path: bytes, candidates: Sources) -> bool:
        """The way to a layer's target counts as that layer's directory, as it does for the policy service."""
        is_way = path in self._passing and all(self._passing[path] <= rank for rank, _ in candidates)
        return is_way or bool(self._merged(path, candidates))

    def _merged(self, path: bytes, candidates: Sources) -> Sources:
        """The directories that merge at a path. As in an overlay, a file hides all below it."""
        merged = []
        for rank, source in sorted([*candidates, *self._arriving.get(path, ())]):
            try:
                if not stat.S_ISDIR(os.lstat(source).st_mode):
                    break
            except PermissionError:
                break
            merged.append((rank, source))
        return merged


def _children(sources: Sources, name: bytes) -> Sources:
    return [(rank, child) for rank, source in sources if os.path.lexists(child := source + b"/" + name)]
