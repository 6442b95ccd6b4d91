"""Where mounting a directory's entries one by one is faster than an overlay. The view is the same either way."""

import os

from cage_svc.build.layering import Layering, Parts
from cage_svc.build.presence import Presence
from cagework_core import paths

_CROWD = 64
_MANY, _BYTES_OF_AN_ENTRY, _WHITEOUTS_FOR_A_MOUNT = 1000, 48, 8  # Estimates.
_MOST_GRAFTS = 60_000  # A namespace holds 100,000 mounts.


class Shortcuts:
    def __init__(self, layering: Layering, presence: Presence, *, graft: bool) -> None:
        self._layering = layering
        self._presence = presence
        self._grafts_left = _MOST_GRAFTS if graft else 0

    def grafts(self, directory: bytes, parts: Parts) -> dict[bytes, Parts]:
        """The dependencies' entries in a directory that so many share that each is better mounted by itself.

        An overlay asks every layer for every name, so its cost is the product of the two.
        """
        if len(parts) <= _CROWD or not self._grafts_left:
            return {}
        if any(os.statvfs(source).f_flag & os.ST_NOEXEC for _, source in parts):  # A mounted file would keep that.
            return {}
        layering = self._layering
        grafts = {
            name: candidates
            for name, candidates in layering.entries(directory, parts).items()
            if name in layering.branches.get(directory, ()) or candidates[0][0] != layering.root_rank
            if self._presence.shows(paths.join(directory, name))
        }
        if len(grafts) > self._grafts_left:
            return {}
        self._grafts_left -= len(grafts)
        return grafts

    def few_survivors(self, directory: bytes, parts: Parts) -> list[bytes] | None:
        """Where a few files stay among thousands, as of manual pages, mounting those beats hiding the rest."""
        entries = sum(os.lstat(source).st_size for _, source in parts) // _BYTES_OF_AN_ENTRY
        if entries <= _MANY or directory in self._layering.passing:
            return None
        survivors = self._presence.survivors(directory)
        return None if survivors is None or len(survivors) * _WHITEOUTS_FOR_A_MOUNT > entries else survivors
