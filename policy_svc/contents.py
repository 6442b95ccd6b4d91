"""What a set of dependencies puts in the view: files to grant, and symlinks and directories that grant nothing."""

import contextlib
import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from cagework_core import contract
from cagework_core.errors import BadInput
from cagework_core.paths import join
from cagework_core.rootfs import Resolved
from cagework_core.text import show
from policy_svc import cache
from policy_svc.compaction import compact
from policy_svc.memory import remembered
from policy_svc.places import is_covered_up
from policy_svc.providers.owners import python_source
from policy_svc.providers.packages import Packages
from policy_svc.providers.provider import Dependency
from policy_svc.providers.trees import walk
from policy_svc.setting import Setting
from policy_svc.watched import WatchedFS

_FORMAT = 6
_MAX_NOTES = 20

Paths = tuple[bytes, ...]


class Contents(NamedTuple):
    files: tuple[Paths, ...]  # For each dependency. A file that several have counts for the first.
    whole: Paths  # Directories that hold nothing but the dependencies' own entries.
    loose: tuple[Paths, ...]  # `files`, without those in `whole`.
    listed: tuple[Paths, tuple[int, ...]]  # A `Listed` for `whole`, as plain data.
    links: Paths
    directories: Paths
    placements: tuple[tuple[bytes, bytes], ...]
    kept_links: Paths
    notes: tuple[str, ...]


def contents_of(setting: Setting, dependencies: Sequence[Dependency]) -> Contents:
    base = [package.name for package in setting.base_packages]

    def derive(watch: cache.Watch) -> tuple[object, ...]:
        return tuple(_Inventory(setting.root.root, dependencies, watch).contents(setting.packages, base))

    key = ("contents", _FORMAT, setting.root.root, [dependency[:2] for dependency in dependencies])
    return Contents._make(remembered((*key, base, type(setting.packages).__name__), derive))


class _Inventory:
    def __init__(self, root: bytes, dependencies: Sequence[Dependency], watch: cache.Watch) -> None:
        self._dependencies, self._watch = dependencies, watch
        self._trees = {dependency.tree: dependency.name for dependency in dependencies if dependency.tree}
        self._root = WatchedFS(watch, root)
        self._view = WatchedFS(watch, root, [(tree, b"/") for tree in self._trees]) if self._trees else self._root
        self._files: set[bytes] = set()
        self._links: set[bytes] = set()
        self._directories: set[bytes] = set()
        self._kept_links: set[bytes] = set()
        self._compiled: dict[bytes, dict[bytes | None, list[bytes]]] = {}
        self._lost: dict[tuple[str, str], list[bytes]] = {}

    def contents(self, packages: Packages | None, base: Sequence[str]) -> Contents:
        of_trees = {tree: self._tree(tree) for tree in self._trees}
        names = [dependency.name for dependency in self._dependencies if not dependency.tree]
        listings = packages.listings(names, self._watch) if packages and names else ()
        of_packages = {name: self._package(name, paths) for name, paths in listings}
        files = tuple(of_trees[tree] if tree else of_packages[name] for name, tree, _ in self._dependencies)
        whole, covered, listed = compact(self._view, self._files, self._links, self._directories)
        return Contents(
            files=files,
            whole=whole,
            loose=tuple(tuple(path for path in paths if path not in covered) for paths in files),
            listed=(listed.directories, listed.stamps),
            links=tuple(sorted(self._links)),
            directories=tuple(sorted(self._directories)),
            placements=tuple((host, at) for host, at in self._view.placements if not is_covered_up(at)),
            kept_links=tuple(sorted(self._kept_links)),
            notes=self._notes(base),
        )

    def _package(self, name: str, paths: list[bytes]) -> Paths:
        """A package's paths are resolved in the root alone, so that a tree's symlink cannot steer them elsewhere."""
        files: list[bytes] = []
        for path in paths:
            found = self._root.resolve(path, follow=False)
            if not found.mode or is_covered_up(found.real):
                continue
            self._links.update(found.links)
            if not self._admit(found, files) and not stat.S_ISDIR(found.mode):
                winner = self._shipper(self._view.resolve(found.real, follow=False))
                self._lost.setdefault((name, winner), []).append(found.real)
            if found.real.endswith(b".py"):
                for compiled in self._compiled_from(found.real):
                    self._admit(self._root.resolve(compiled, follow=False), files)
        return tuple(sorted(files))

    def _admit(self, found: Resolved, files: list[bytes]) -> bool:
        """Records an entry of the root, unless a tree hides it."""
        if self._view is not self._root:
            seen = self._view.resolve(found.real, follow=False)
            merged = stat.S_ISDIR(found.mode) and stat.S_ISDIR(seen.mode)
            if seen.links or not seen.mode or (seen.host != found.host and not merged):
                return False
        self._record(found, files)
        return True

    def _record(self, found: Resolved, files: list[bytes]) -> None:
        if stat.S_ISDIR(found.mode):
            self._directories.add(found.real)
        elif stat.S_ISLNK(found.mode):
            self._links.add(found.real)
        elif stat.S_ISREG(found.mode) and found.real not in self._files:
            self._files.add(found.real)
            files.append(found.real)

    def _compiled_from(self, source: bytes) -> list[bytes]:
        folder = join(os.path.dirname(source), b"__pycache__")
        if folder not in self._compiled:
            self._compiled[folder] = {}
            if stat.S_ISDIR(self._root.resolve(folder, follow=False).mode):
                self._admit(self._root.resolve(folder), [])
                with contextlib.suppress(BadInput):  # If it is private, no build can read it either.
                    for path in (join(folder, name) for name in self._root.listdir(folder)):
                        self._compiled[folder].setdefault(python_source(path), []).append(path)
        return self._compiled[folder].get(source, [])

    def _tree(self, tree: bytes) -> Paths:
        files: list[bytes] = []
        for path, entry in walk(tree, self._watch):
            found = self._view.resolve(path, follow=False)
            if entry.is_dir(follow_symlinks=False):
                if stat.S_ISLNK((below := self._root.resolve(path, follow=False)).mode):
                    self._kept_links.add(below.real)
                    self._links.update((below.real, *self._root.resolve(path).links))
                elif stat.S_ISDIR(found.mode) and not found.links and not is_covered_up(found.real):
                    self._directories.add(found.real)
            elif is_covered_up(found.real):
                if found.real not in contract.MADE_UP:
                    self._lost.setdefault((self._trees[tree], ""), []).append(found.real)
            elif found.host == entry.path:
                self._record(found, files)
            elif not _are_same_link(entry.path, found):
                self._lost.setdefault((self._trees[tree], self._shipper(found)), []).append(path)
        return tuple(sorted(files))

    def _shipper(self, found: Resolved) -> str:
        """The dependency that has its way at a path."""
        for path in (found.real, *found.links):
            host = self._view.resolve(path, follow=False).host
            while host not in self._trees and host != b"/":
                host = os.path.dirname(host)
            if host in self._trees:
                return self._trees[host]
        return "the root"

    def _notes(self, base: Sequence[str]) -> tuple[str, ...]:
        """To take the place of a file of the base is what a dependency is for, and no clash."""
        lost = [(pair, paths) for pair, paths in self._lost.items() if pair[0] not in base]
        notes = []
        for (loser, winner), paths in lost[:_MAX_NOTES]:
            what = show(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
            if winner:
                notes.append(f"{show(winner)} and {show(loser)} both ship {what}: the build sees the first one's")
            else:
                notes.append(f"{show(loser)} ships {what} where the cage has its own directories: left out")
        if len(lost) > _MAX_NOTES:
            notes.append(f"{len(lost) - _MAX_NOTES} more dependencies ship paths that the build does not see")
        return tuple(notes)


def _are_same_link(host: bytes, found: Resolved) -> bool:
    return stat.S_ISLNK(found.mode) and os.path.islink(host) and os.readlink(host) == os.readlink(found.host)
