"""Patterns over paths. `*`, `?` and `[...]` stay within a name; `**`, and a last name of `*`, match at any depth."""

import fnmatch
import re
from collections.abc import Callable, Iterator
from functools import lru_cache

_MAGIC = re.compile(rb"[*?\[]")


def has_magic(pattern: bytes) -> bool:
    return bool(_MAGIC.search(pattern))


def names_of(path: bytes) -> tuple[bytes, ...]:
    return tuple(name for name in path.split(b"/") if name not in (b"", b"."))


def matches_name(pattern: bytes, name: bytes) -> bool:
    return pattern == name or bool(_matcher(pattern)(_text(name)))


def after(patterns: tuple[bytes, ...], name: bytes) -> Iterator[tuple[bytes, ...]]:
    """What can be left of the patterns once they have matched one more name. Nothing left is a match."""
    for at, pattern in enumerate(patterns):
        is_last = at == len(patterns) - 1
        if pattern == b"**" or (is_last and pattern == b"*"):
            yield patterns[at:]
            if is_last:
                yield ()
        else:
            if matches_name(pattern, name):
                yield patterns[at + 1 :]
            return


def matches(pattern: bytes, path: bytes) -> bool:
    """Follows every way of matching at once, so no pattern can take exponential time."""
    left = {names_of(pattern)}
    for name in names_of(path):
        left = {rest for patterns in left for rest in after(patterns, name)}
    return () in left


@lru_cache(maxsize=1 << 14)
def _matcher(pattern: bytes) -> Callable[[str], object]:
    return re.compile(fnmatch.translate(_text(pattern))).match


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")
