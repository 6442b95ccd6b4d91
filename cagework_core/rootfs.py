"""Paths resolved wholly inside a root, with layers laid over it. No symlink is ever followed by the host."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from io import BufferedReader
from typing import NamedTuple

from cagework_core.errors import BadInput
from cagework_core.text import show

MAX_LINKS = 40  # The kernel's MAXSYMLINKS.
MAX_READ = 1 << 28
_MADE_UP_DIRECTORY = stat.S_IFDIR | 0o755
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ENAMETOOLONG)

_Source = tuple[int, bytes]  # A layer's rank (0 is on top), and a host path in it.


class Resolved(NamedTuple):
    real: bytes  # Free of symlinks. If the path is missing: as far as it exists, with the rest appended.
    links: tuple[bytes, ...]  # Each symlink crossed, as a real path in the view.
    mode: int  # st_mode, or 0 if the path is missing.
    host: bytes  # Where it is on the host. For a merged directory, its topmost part.


class _Node:
    """One name in the view. The top directory's `real` is empty, so that a child's is always real + / + name."""

    __slots__ = ("children", "host", "in_root", "index", "layers", "mode", "parent", "real", "target")

    def __init__(self, parent: _Node | None, real: bytes, mode: int, host: bytes) -> None:
        self.parent = parent or self
        self.real, self.mode, self.host = real, mode, host
        self.target = b""  # Of a symlink, once it has been followed.
        self.in_root = False  # Whether the root's own directory shows through here.
        self.layers: Sequence[_Source] = ()
        self.index: dict[bytes, list[_Source]] | None = None
        self.children: dict[bytes, _Node] = {}


class RootFS:
    """A root under layers, each a (host directory, directory in the view), the first on top.

    They merge as in overlayfs, but for one thing: where a layer has a directory and the root a symlink (`/lib` on a
    merged-usr system), the symlink stays and the directory's contents land where it leads. `placements` lists every
    (host directory, real directory in the view) that results. Lookups are remembered: use one for each request.
    """

    def __init__(self, root: bytes, layers: Sequence[tuple[bytes, bytes]] = ()) -> None:
        self.root = _directory(root, "root")
        self.layers = tuple((_directory(host, "layer"), place) for host, place in layers)
        self.placements: list[tuple[bytes, bytes]] = []
        self._prefix = self.root.rstrip(b"/")
        self._placed: dict[bytes, dict[bytes, list[_Source]]] = {}
        self._walked: dict[bytes, tuple[_Node, tuple[bytes, ...]]] = {}
        self._top = _Node(None, b"", os.stat(self.root).st_mode, self.root)
        self._top.in_root = True
        if self.layers:
            self._lay(RootFS(self.root))

    def resolve(self, path: bytes, follow: bool = True) -> Resolved:
        """A relative path starts at the top. Without `follow`, a symlink in the last place is itself the answer."""
        if b"\0" in path:
            raise BadInput(f"{show(path)}: a path cannot hold a NUL byte")
        folder, _, name = path.rpartition(b"/")
        if start := self._walked.get(folder):
            node, links, rest = self._walk(*start, [name], follow, path)
        else:
            node, links, rest = self._walk(self._top, (), folder.split(b"/")[::-1], True, path)
            if rest:
                rest.append(name)
            else:
                self._walked[folder] = node, links
                node, links, rest = self._walk(node, links, [name], follow, path)
        if not rest:
            return Resolved(node.real or b"/", links, node.mode, node.host)
        # Climbing out of what does not exist could land on a symlink, which the host would then follow.
        kept = rest[: rest.index(b"..")] if b".." in rest else rest
        tail = b"".join(b"/" + part for part in kept if part not in (b"", b"."))
        return Resolved(node.real + tail, links, 0, node.host.rstrip(b"/") + tail)

    def listdir(self, path: bytes) -> list[bytes]:
        """The sorted names in a directory. What is missing or no directory has none."""
        return sorted(self.names(path))

    def names(self, path: bytes) -> Iterator[bytes]:
        """Those of `listdir` as they come, for a caller that may not need all."""
        node, _, rest = self._walk(self._top, (), self.resolve(path + b"/").real.split(b"/")[::-1], True, path)
        if not rest and stat.S_ISDIR(node.mode):
            yield from (in_layers := self._index(node))
            if node.in_root:
                yield from (
                    entry.name for entry in _scan(self._prefix + node.real + b"/") if entry.name not in in_layers
                )

    def open(self, path: bytes) -> BufferedReader:
        """Opens a regular file. Anything else is refused unopened: a FIFO would hang, and a device might act."""
        found = self.resolve(path)
        if not stat.S_ISREG(found.mode):
            raise BadInput(f"{show(path)}: {'not a regular file' if found.mode else 'no such file'}")
        try:
            return open(found.host, "rb", opener=lambda at, flags: os.open(at, flags | os.O_NOFOLLOW | os.O_NONBLOCK))
        except OSError as error:
            raise BadInput(f"{show(path)}: {error.strerror}") from None

    def read(self, path: bytes, limit: int = MAX_READ) -> bytes:
        with self.open(path) as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise BadInput(f"{show(path)}: larger than the limit of {limit} bytes")
            try:
                return file.read()
            except OSError as error:
                raise BadInput(f"{show(path)}: {error.strerror}") from None

    def _walk(
        self, node: _Node, links: tuple[bytes, ...], pending: list[bytes], follow: bool, asked: bytes
    ) -> tuple[_Node, tuple[bytes, ...], list[bytes]]:
        """Takes names off the end of `pending`. Gives the last node reached, and the names left if one was missing."""
        while pending:
            name = pending.pop()
            if name in (b"", b"."):
                continue
            if not stat.S_ISDIR(node.mode):
                return node, links, [name, *reversed(pending)]
            child = node.parent if name == b".." else node.children.get(name) or self._look_up(node, name)
            if not child.mode:
                return node, links, [name, *reversed(pending)]
            if stat.S_ISLNK(child.mode) and (pending or follow):
                if len(links) == MAX_LINKS:
                    raise BadInput(f"{show(asked)}: too many levels of symbolic links, at {show(child.real)}")
                links += (child.real,)
                if not child.target:
                    child.target, node.children[name] = os.readlink(child.host), child
                pending += reversed(child.target.split(b"/"))
                node = self._top if child.target.startswith(b"/") else node
            else:
                node = child
        return node, links, []

    def _look_up(self, parent: _Node, name: bytes) -> _Node:
        real = parent.real + b"/" + name
        host = self._prefix + real
        node = _Node(parent, real, _mode(host) if parent.in_root else 0, host)
        node.in_root = stat.S_ISDIR(node.mode)
        if self.layers and (sources := self._index(parent).get(name)):
            self._merge(node, sources)
        if stat.S_ISDIR(node.mode):  # Files are many and seldom asked for twice.
            parent.children[name] = node
        return node

    def _merge(self, node: _Node, sources: list[_Source]) -> None:
        if stat.S_ISLNK(node.mode) and any(not host or stat.S_ISDIR(_mode(host)) for _, host in sources):
            return  # That layer's files landed where the link leads, so it stays whatever the other layers have.
        directories: list[_Source] = []
        for rank, host in sorted(sources):
            mode = _mode(host) if host else _MADE_UP_DIRECTORY
            if not stat.S_ISDIR(mode):  # It hides all below it, and is hidden by any directory above it.
                node.in_root = False
                if not directories:
                    node.mode, node.host = mode, host
                break
            directories.append((rank, host))
        node.layers = [source for source in directories if source[1]]
        if node.layers:
            node.host = node.layers[0][1]
            node.mode = _mode(node.host)
        elif directories and not node.in_root:
            # On the way to a layer's place. Whatever the root has there must not be reached through this path.
            node.mode, node.host = _MADE_UP_DIRECTORY, os.devnull.encode() + node.real

    def _index(self, node: _Node) -> dict[bytes, list[_Source]]:
        """Which layers have each name in a directory. One listing each, so a lookup costs the same under 1,000."""
        if node.index is None:
            index = {name: list(sources) for name, sources in self._placed.get(node.real, {}).items()}
            for rank, host in node.layers:
                for entry in _scan(host):
                    index.setdefault(entry.name, []).append((rank, entry.path))
            node.index = index
        return node.index

    def _lay(self, bare: RootFS) -> None:
        on_top: list[_Source] = []
        for rank, (layer, place) in enumerate(self.layers):
            for host, real in _placements(bare, layer, place):
                self.placements.append((host, real))
                if real == b"/":
                    on_top.append((rank, host))
                    continue
                source, path = host, real
                while path:
                    path, _, name = path.rpartition(b"/")
                    self._placed.setdefault(path, {}).setdefault(name, []).append((rank, source))
                    source = b""
        self._top.layers = on_top


def _placements(bare: RootFS, layer: bytes, place: bytes) -> Iterator[tuple[bytes, bytes]]:
    pending = [(layer, place, True)]
    while pending:
        host, path, whole = pending.pop()
        found = bare.resolve(path)
        if whole or found.links:
            yield host, found.real
        if stat.S_ISDIR(found.mode):  # Only where the root has a directory can it have a symlink further down.
            below = (entry for entry in _scan(host) if entry.is_dir(follow_symlinks=False))
            pending += ((entry.path, os.path.join(found.real, entry.name), False) for entry in below)


def _directory(path: bytes, role: str) -> bytes:
    if not os.path.isdir(path):
        raise BadInput(f"{show(path)}: the {role} is not a directory")
    return os.path.realpath(path)


def _mode(host: bytes) -> int:
    try:
        return os.lstat(host).st_mode
    except OSError as error:
        if error.errno in _ABSENT:
            return 0
        raise BadInput(f"{show(host)}: {error.strerror}") from None


def _scan(host: bytes) -> Iterator[os.DirEntry[bytes]]:
    try:
        with os.scandir(host) as entries:
            yield from entries
    except OSError as error:
        raise BadInput(f"{show(host)}: {error.strerror}") from None
