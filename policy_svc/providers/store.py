"""A store: a directory of trees, each named NAME or HEX-NAME."""

import contextlib
import os
import re
from collections.abc import Sequence
from functools import cached_property

from cagework_core.errors import BadInput
from cagework_core.rootfs import RootFS
from cagework_core.text import show, suggest
from policy_svc import cache
from policy_svc.memory import remembered
from policy_svc.providers.provider import Dependency
from policy_svc.providers.trees import walk
from policy_svc.watched import WatchedFS

_FORMAT = 1
_HASHED = r"(?:[0-9a-f]{3,}|[a-f]?[0-9][0-9a-f]?)-(.+)"  # Not "db-utils" or "cc-wrapper".


class Store:
    def __init__(self, directory: bytes, root: bytes) -> None:
        self._directory, self._root = os.path.realpath(directory), root
        try:
            entries = sorted(os.fsdecode(entry.name) for entry in os.scandir(directory) if _is_tree(entry))
        except OSError as error:
            raise BadInput(f"{show(self._directory)}: cannot read the store: {error.strerror}") from None
        self._entries = [entry for entry in entries if not entry.startswith(".")]
        self._named: dict[str, list[str]] = {}
        for entry in self._entries:
            for name in {entry, _short(entry)}:
                self._named.setdefault(name, []).append(entry)

    def find(self, name: str) -> Dependency | None:
        entries = self._named.get(name)
        if entries and len(entries) > 1:
            raise BadInput(
                f"{show(name)} has {len(entries)} entries in {show(self._directory)}: {', '.join(map(show, entries))}."
                " Declare one by its full name, or remove the others."
            )
        return Dependency(self._name(entries[0]), self._tree(entries[0])) if entries else None

    def entries(self) -> list[Dependency]:
        return [Dependency(self._name(entry), self._tree(entry)) for entry in self._entries]

    def explain_missing(self, names: Sequence[str]) -> str:
        advice = suggest(names[0][:80], map(show, self._named)) if len(names) == 1 else ""
        return f"{', '.join(map(show, names))}: not in the store {show(self._directory)}.{advice}"

    def owners(self, path: bytes) -> Sequence[str]:
        shipped, shadowed = self.index
        return [self._name(self._entries[entry]) for entry in (*shipped.get(path, ()), *shadowed.get(path, ()))]

    @cached_property
    def index(self) -> tuple[dict[bytes, tuple[int, ...]], ...]:
        """Who ships each path, and who ships a file in the place of a symlink that leads there in the root.

        The kernel names what the root's /usr/bin/ar leads to, and an entry with its own /usr/bin/ar mends that.
        """
        trees = tuple(map(self._tree, self._entries))
        return remembered(("store", _FORMAT, self._root, trees), lambda watch: _index(trees, self._root, watch))

    def _tree(self, entry: str) -> bytes:
        path = os.path.join(self._directory, os.fsencode(entry))
        return os.path.realpath(path) if os.path.islink(path) else path

    def _name(self, entry: str) -> str:
        return short if len(self._named[short := _short(entry)]) == 1 else entry


def _is_tree(entry: os.DirEntry[bytes]) -> bool:
    return entry.is_dir(follow_symlinks=False) or os.path.isdir(entry)


def _short(entry: str) -> str:
    return hashed[1] if (hashed := re.fullmatch(_HASHED, entry)) else entry


def _index(trees: Sequence[bytes], root: bytes, watch: cache.Watch) -> tuple[dict[bytes, tuple[int, ...]], ...]:
    fs = WatchedFS(watch, root)
    shipped: dict[bytes, list[int]] = {}
    shadowed: dict[bytes, list[int]] = {}
    for number, tree in enumerate(trees):
        with contextlib.suppress(BadInput):  # An entry that cannot be read cannot be declared either.
            for path, entry in walk(tree, watch):
                if entry.is_file(follow_symlinks=False):
                    shipped.setdefault(fs.resolve(path, follow=False).real, []).append(number)
                    if (found := fs.resolve(path)).links:
                        shadowed.setdefault(found.real, []).append(number)
                elif entry.is_symlink() and _leads_to_own_file(tree, path):
                    shadowed.setdefault(fs.resolve(path).real, []).append(number)
    return tuple({path: tuple(numbers) for path, numbers in table.items()} for table in (shipped, shadowed))


def _leads_to_own_file(tree: bytes, path: bytes) -> bool:
    try:
        found = RootFS(tree).resolve(path)
    except BadInput:
        return False
    return bool(found.mode) and os.path.isfile(found.host)
