"""The user's `ro`, `rw` and `list` lines, resolved in the view."""

import os
from collections.abc import Container, Iterable
from typing import NamedTuple

from cagework_core import contract
from cagework_core.errors import BadInput
from cagework_core.paths import is_covered, is_within
from cagework_core.private import is_reached
from cagework_core.rootfs import RootFS
from cagework_core.text import show
from cagework_core.values.policy import Access, Grant
from policy_svc.places import is_covered_up, readable_by

_MAX_NOTES = 20
_SHARED = (b"/tmp", b"/dev/shm")  # Writable as a whole, and yet a rule can bring a path of the host into them.
# The cage makes these, so the root has no say in what they are.
_CAGES_OWN = {b"/dev", *contract.WRITABLE, *contract.DEVICES, *contract.PRIVATE, *contract.MADE_UP}
# The contract grants all that there is to grant at and below these.
_GRANTED = {
    *(b"/src", b"/out", b"/proc", b"/dev/pts"),
    *(b"/dev/fd", b"/dev/ptmx", b"/dev/stdin", b"/dev/stdout", b"/dev/stderr"),
}


class OwnRules(NamedTuple):
    grants: tuple[Grant, ...]
    exposed: tuple[bytes, ...]
    links: tuple[bytes, ...]
    notes: tuple[str, ...]


def resolve_rules(grants: Iterable[Grant], fs: RootFS, private: Container[bytes]) -> OwnRules:
    resolved, missing = [], []
    exposed: dict[bytes, None] = {}
    links: dict[bytes, None] = {}
    for grant in grants:
        try:
            real, crossed, exists = locate(grant.paths[0], fs)
        except BadInput as error:
            raise BadInput(f"{grant.origin}: {error}") from None
        if not exists:
            missing.append(f"{grant.origin}: {show(grant.paths[0])} does not exist, so this rule grants nothing")
            continue
        links.update(dict.fromkeys(crossed))
        exposed.update(dict.fromkeys(step for step in (*crossed, real) if _needs_exposing(step, private)))
        if grant.access == Access.LIST and real not in _CAGES_OWN and any(is_within(real, top) for top in _SHARED):
            raise BadInput(f'{grant.origin}: "list" cannot keep {show(real)} unreadable in a writable directory')
        if not is_covered_up(real) or not is_covered(real, _GRANTED):
            resolved.append(grant._replace(paths=(real,)))
    if len(missing) > _MAX_NOTES:
        missing[_MAX_NOTES:] = [f"{len(missing) - _MAX_NOTES} more rules name paths that do not exist"]
    return OwnRules(tuple(resolved), tuple(exposed), tuple(links), tuple(missing))


def locate(path: bytes, fs: RootFS) -> tuple[bytes, tuple[bytes, ...], bool]:
    """Where a path leads in the view, the symlinks on the way, and whether anything is there."""
    plain = b"/" + os.path.normpath(path).lstrip(b"/")
    if is_cages(plain):
        return plain, (), True
    found = fs.resolve(path)
    for count, step in enumerate((*found.links, found.real)):
        if is_cages(step):
            if not count and plain != path and step == found.real:  # It climbs out again, as in /src/../usr.
                return locate(plain, fs)
            return step, found.links[:count], True
    return found.real, found.links, bool(found.mode)


def is_cages(path: bytes) -> bool:
    return is_covered_up(path) and (path in _CAGES_OWN or is_covered(path, _GRANTED))


def is_left_out(path: bytes, own: OwnRules, private: Container[bytes]) -> bool:
    if not _needs_exposing(path, private) or path in own.exposed:
        return False
    # Outside /dev and /sys, `list` brings in a directory and nothing that it holds.
    whole = set(own.exposed) if is_covered(path, (b"/dev", b"/sys")) else readable_by(own.grants)
    return not is_reached(path, whole.intersection(own.exposed), private)


def _needs_exposing(path: bytes, private: Container[bytes]) -> bool:
    return (is_covered_up(path) or is_covered(path, private)) and not is_cages(path)
