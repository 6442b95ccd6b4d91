"""Which packages own a path."""

from collections.abc import Callable, Iterable
from zlib import crc32

from cagework_core.errors import BadInput
from cagework_core.rootfs import RootFS
from policy_svc import cache
from policy_svc.memory import remembered

_FORMAT = 2
_PATHS_PER_BUCKET = 32

Listings = Callable[[cache.Watch], Iterable[tuple[str, list[bytes]]]]


class Owners:
    """An index by last name, which is the same however a package spells the directory (/lib, or /usr/lib).

    Directories are compared when asked, so the index depends on the database alone. It is a few thousand strings
    rather than a dictionary of every path, because loading it must take less time than a verdict has.
    """

    def __init__(self, fs: RootFS, kind: str, listings: Listings) -> None:
        self._fs = fs
        index = remembered(("owners", _FORMAT, kind, fs.root), lambda watch: _index(listings(watch)))
        self._packages, self._folders, self._buckets = index
        self._spelled: dict[bytes, dict[bytes, list[str]]] = {}
        self._resolved: dict[bytes, dict[bytes, list[str]]] = {}
        self._real: dict[bytes, bytes | None] = {}

    def of(self, path: bytes) -> list[str]:
        """No directory in the path may be a symlink."""
        folder, _, name = path.rpartition(b"/")
        found = self._as_spelled(name).get(folder) or self._as_resolved(name).get(folder)
        if not found and (source := python_source(path)):
            return self.of(source)
        return found or []

    def _as_spelled(self, name: bytes) -> dict[bytes, list[str]]:
        if (folders := self._spelled.get(name)) is None:
            folders = self._spelled[name] = {}
            for rest in self._buckets[crc32(name) % len(self._buckets)].split(b"\0" + name + b"/")[1:]:
                folder, package = rest.partition(b"\0")[0].split(b"/")
                folders.setdefault(self._folders[int(folder)], []).append(self._packages[int(package)])
        return folders

    def _as_resolved(self, name: bytes) -> dict[bytes, list[str]]:
        if (folders := self._resolved.get(name)) is None:
            folders = self._resolved[name] = {}
            for folder, packages in self._as_spelled(name).items():
                if (real := self._resolve(folder)) is not None:
                    folders.setdefault(real, []).extend(packages)
        return folders

    def _resolve(self, folder: bytes) -> bytes | None:
        if folder not in self._real:
            try:
                self._real[folder] = self._fs.resolve(folder).real.rstrip(b"/")
            except BadInput:  # A loop in an unrelated package owns nothing.
                self._real[folder] = None
        return self._real[folder]


def python_source(path: bytes) -> bytes | None:
    """The source of a byte-compiled file, which a package's scripts make and no database lists."""
    folder, found, name = path.rpartition(b"/__pycache__/")
    if not found or not name.endswith(b".pyc") or b"/" in name:
        return None
    module, _, tag = name.removesuffix(b".pyc").rpartition(b".")
    return folder + b"/" + (module.rpartition(b".")[0] if tag.startswith(b"opt-") else module) + b".py"


def _index(listings: Iterable[tuple[str, list[bytes]]]) -> tuple[list[str], list[bytes], list[bytes]]:
    listed = list(listings)
    buckets = [bytearray() for _ in range(sum(len(paths) for _, paths in listed) // _PATHS_PER_BUCKET | 1)]
    folders: dict[bytes, int] = {}
    for package, (_, paths) in enumerate(listed):
        for path in paths:
            folder, _, name = path.rpartition(b"/")
            if b"\0" not in path:
                entry = b"\0%s/%d/%d" % (name, folders.setdefault(folder, len(folders)), package)
                buckets[crc32(name) % len(buckets)] += entry
    return [name for name, _ in listed], list(folders), list(map(bytes, buckets))
