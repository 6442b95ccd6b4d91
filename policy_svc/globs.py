"""Patterns over paths. `*`, `?` and `[...]` stay within a name; `**`, and a last name of `*`, match at any depth."""

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache

_MAGIC = re.compile(rb"[*?\[]")


def has_magic(pattern: bytes) -> bool:
    return bool(_MAGIC.search(pattern))


def names_of(path: bytes) -> tuple[bytes, ...]:
    return tuple(name for name in path.split(b"/") if name not in (b"", b"."))


def matches_name(pattern: bytes, name: bytes) -> bool:
    return pattern == name or bool(_matcher(pattern)(_text(name)))


def matches(patterns: tuple[bytes, ...], names: tuple[bytes, ...]) -> bool:
    """Follows every way of matching at once, so no pattern can take exponential time."""
    taken = {0}  # How many names the patterns so far may have used up.
    for count, pattern in enumerate(patterns, 1):
        if not taken:
            return False
        if count == len(patterns) and pattern in (b"*", b"**"):
            return min(taken) < len(names)
        if pattern == b"**":
            taken = set(range(min(taken), len(names) + 1))
        else:
            taken = {at + 1 for at in taken if at < len(names) and matches_name(pattern, names[at])}
    return len(names) in taken


@lru_cache(maxsize=1 << 14)
def _matcher(pattern: bytes) -> Callable[[str], object]:
    return re.compile(fnmatch.translate(_text(pattern))).match


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")
