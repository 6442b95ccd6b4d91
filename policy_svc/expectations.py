"""Which expectations cover a denial. The kernel names a file by its real path, so patterns are led through symlinks."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache as memoized

from cagework_core.errors import BadInput
from cagework_core.paths import join
from cagework_core.rootfs import RootFS
from cagework_core.values.policy import Expectation
from policy_svc import cache, globs
from policy_svc.documents import read_document
from policy_svc.language import parse
from policy_svc.memory import remembered
from policy_svc.own_rules import locate
from policy_svc.places import is_covered_up
from policy_svc.watched import WatchedFS

_FORMAT = 2

# A real path, and the patterns for the names below it. Without patterns, the path itself is meant.
Anchor = tuple[bytes, tuple[bytes, ...]]


@memoized
def shipped_expectations() -> tuple[Expectation, ...]:
    document = read_document(b"ambient.policy", os.path.dirname(os.fsencode(__file__)))
    return tuple(entry._replace(shipped=True) for entry in parse(document).expectations)


class Matcher:
    def __init__(self, expectations: Sequence[Expectation], anchors: Iterable[Iterable[Anchor]]) -> None:
        self._expectations = expectations
        self._peers = [(number, entry.pattern) for number, entry in enumerate(expectations) if _is_peer(entry)]
        self._exact: dict[bytes, list[int]] = {}
        self._below: dict[bytes, list[tuple[int, tuple[bytes, ...]]]] = {}
        for number, places in enumerate(anchors):
            for path, patterns in places:
                if patterns:
                    self._below.setdefault(path, []).append((number, patterns))
                else:
                    self._exact.setdefault(path, []).append(number)
        self._live = {b"": set(self._below.get(b"/", ()))}

    def covering(self, path: bytes, peer: str = "") -> list[Expectation]:
        """In the order in which they were written."""
        numbers = list(self._exact.get(path, ()))
        if peer:
            numbers += (number for number, pattern in self._peers if _matches_peer(pattern, os.fsencode(peer)))
        if self._below and path.startswith(b"/") and path != b"/":
            folder, _, name = path.rpartition(b"/")
            for number, patterns in self._live_in(folder):
                if () in globs.after(patterns, name):
                    numbers.append(number)
        return [self._expectations[number] for number in sorted(set(numbers))] if numbers else []

    def _live_in(self, folder: bytes) -> set[tuple[int, tuple[bytes, ...]]]:
        """What is left of each pattern that can still match below a directory. Mostly nothing is."""
        unknown = []
        while folder not in self._live:
            unknown.append(folder)
            folder = folder.rpartition(b"/")[0]
        live = self._live[folder]
        for folder in reversed(unknown):
            name = folder.rpartition(b"/")[2]
            if live:
                live = {(number, rest) for number, patterns in live for rest in globs.after(patterns, name)}
            if folder in self._below:
                live = live.union(self._below[folder])
            self._live[folder] = live
        return live


def own_matcher(expectations: Sequence[Expectation], fs: RootFS) -> Matcher:
    return Matcher(expectations, (_anchors(entry, fs) for entry in expectations))


def shipped_matcher(root: bytes) -> Matcher:
    """Led through the root's symlinks alone, so that a dependency's symlink cannot make a file expected."""
    expectations = shipped_expectations()

    def derive(watch: cache.Watch) -> list[list[Anchor]]:
        fs = WatchedFS(watch, root)
        return [[place for place in _anchors(entry, fs) if _is_meant(entry, place[0])] for entry in expectations]

    key = ("ambient", _FORMAT, root, [entry.pattern for entry in expectations])
    return Matcher(expectations, remembered(key, derive))


def _is_meant(entry: Expectation, path: bytes) -> bool:
    """A probe for mt excuses mt-gnu. It must not excuse busybox, nor a probe for c99 the whole of clang."""
    folder, name = os.path.split(entry.pattern)
    return not folder.endswith(b"bin") or name in os.path.basename(path)


def _is_peer(entry: Expectation) -> bool:
    return not entry.pattern.startswith(b"/")


def _matches_peer(pattern: bytes, peer: bytes) -> bool:
    """The brackets of an IPv6 address stand for themselves."""
    bracketed = pattern.startswith(b"[") and not pattern.startswith(b"[[]")
    return globs.matches_name(b"[[]" + pattern[1:] if bracketed else pattern, peer)


def _anchors(entry: Expectation, fs: RootFS) -> Iterator[Anchor]:
    """The pattern from each place where it can go on after a symlink. Links below a `**` are not looked for."""
    if _is_peer(entry):
        return
    seen: set[Anchor] = set()
    pending = [(b"/", globs.names_of(entry.pattern))]
    while pending:
        start, patterns = pending.pop()
        plain = next((at for at, name in enumerate(patterns) if globs.has_magic(name)), len(patterns))
        written, patterns = join(start, b"/".join(patterns[:plain])), patterns[plain:]
        try:
            real = locate(written, fs)[0]
            names = fs.listdir(real) if patterns and not is_covered_up(real) else []
        except BadInput:  # A loop, or a directory that cannot be listed: the pattern holds as far as it got.
            real, names = written, []
        if start == b"/":
            yield written, patterns
        if (real, patterns) in seen:
            continue
        seen.add((real, patterns))
        if real != written:
            yield real, patterns
        for name in names:
            if patterns[0] != b"**" and globs.matches_name(patterns[0], name):
                pending.append((join(real, name), patterns[1:]))
