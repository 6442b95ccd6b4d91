"""What the root and the layers have at each path of a view, merged as an overlay merges them. It mounts nothing."""

import os
import stat
from collections import defaultdict
from collections.abc import Sequence

from cagework_core import paths
from cagework_core.values.build import Layer

# A directory of the view is merged from several, the top one first. Each goes with its layer's rank.
Parts = list[tuple[int, bytes]]


class Layering:
    def __init__(self, layers: Sequence[Layer]) -> None:
        """The last layer is the root."""
        self.root, self.root_rank = layers[-1].source, len(layers) - 1
        self.arriving: dict[bytes, Parts] = defaultdict(list)  # By their target.
        for rank, layer in enumerate(layers):
            self.arriving[layer.target].append((rank, layer.source))
        self.branches: dict[bytes, set[bytes]] = defaultdict(set)  # The way from each directory to deeper targets.
        self.passing: dict[bytes, int] = {}  # The rank of the top layer whose target is at or below a path.
        for target, ((rank, _), *_) in self.arriving.items():
            for path in (target, *paths.ancestors(target))[:-1]:
                self.passing.setdefault(path, rank)
                self.branches[paths.parent(path)].add(os.path.basename(path))

    def candidates_at(self, path: bytes) -> Parts:
        """What each layer has there."""
        parts = self.arriving[b"/"]
        for directory in reversed(list(paths.ancestors(path))[:-1]):
            parts = self.merged(directory, children(parts, os.path.basename(directory)))
        return children(parts, os.path.basename(path))

    def entries(self, directory: bytes, parts: Parts) -> dict[bytes, Parts]:
        """The candidates for each name."""
        entries: dict[bytes, Parts] = {name: [] for name in self.branches.get(directory, ())}
        for rank, source in parts:
            try:
                names = os.listdir(source)
            except PermissionError:  # Then the build could not list it either.
                continue
            for name in names:
                entries.setdefault(name, []).append((rank, source + b"/" + name))
        return entries

    def is_directory(self, path: bytes, candidates: Parts) -> bool:
        """The way to a layer's target counts as that layer's directory, as it does for the policy service."""
        is_way = path in self.passing and all(self.passing[path] <= rank for rank, _ in candidates)
        return is_way or bool(self.merged(path, candidates))

    def merged(self, path: bytes, candidates: Parts) -> Parts:
        """The directories that merge at a path. As in an overlay, a file hides all below it."""
        merged = []
        for rank, source in sorted([*candidates, *self.arriving.get(path, ())]):
            try:
                if not stat.S_ISDIR(os.lstat(source).st_mode):
                    break
            except PermissionError:
                break
            merged.append((rank, source))
        return merged


def children(parts: Parts, name: bytes) -> Parts:
    return [(rank, child) for rank, source in parts if os.path.lexists(child := source + b"/" + name)]
