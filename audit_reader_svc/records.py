"""The text of audit records, as values.

The kernel writes a string that a process chose either in quotes, if it has only printable ASCII and no space or quote,
or else as hex. So no value holds a space, and splitting at spaces cannot be fooled.
"""

import functools
import re

from cagework_core.contract import CANARY_PREFIX
from cagework_core.text import show
from cagework_core.values.evidence import Denial, RefusedCall

_CANARY_IN_HEX = CANARY_PREFIX.hex().upper().encode()
_CANARY = re.compile(rb"/%s([0-9a-f]{32})(?: \(deleted\))?\Z" % CANARY_PREFIX)
_HEX = re.compile(rb"(?:[0-9A-F]{2})+")


def fields(text: bytes) -> dict[bytes, bytes]:
    """Of two fields with one name, the first counts."""
    pairs = (word.partition(b"=") for word in reversed(text.split(b" ")))
    return {name: value for name, _, value in pairs}


def string(value: bytes) -> bytes:
    """Empty for what is no string, such as `(null)`."""
    if value.startswith(b'"'):
        return value[1:-1]
    return bytes.fromhex(value.decode()) if _HEX.fullmatch(value) else b""


def denial(subject: bytes) -> Denial:
    """From an access record's text after its domain.

    A path keeps a trailing " (deleted)". A file can have that name, and must not pass for the one without it.
    """
    found = fields(subject)
    blockers = _blockers(found.get(b"blockers", b"unknown"))
    path = string(found.get(b"path", b""))
    if path.startswith(b"/"):
        return Denial(path, blockers)
    return Denial(b"", blockers, peer=_peer(blockers[0], path, found))


@functools.lru_cache  # So that a run's many denials share them.
def _blockers(value: bytes) -> tuple[str, ...]:
    return tuple(value.decode("ascii", "replace").split(","))


def _peer(blocker: str, path: bytes, found: dict[bytes, bytes]) -> str:
    if blocker.startswith("net."):
        address, port = (b"saddr", b"src") if "bind" in blocker else (b"daddr", b"dest")
        host = show(found.get(address, b"*"))  # The kernel leaves out what is zero: the wildcard, and any port.
        return f"{f'[{host}]' if ':' in host else host}:{show(found.get(port, b'0'))}"
    if b"opid" in found:
        return f"pid {show(found[b'opid'])}"
    if path.startswith(b"\0"):
        return f"@{show(path[1:])}"
    if path == b"<too_long>":
        return "a path too long for the kernel to name"
    return show(path or string(found.get(b"name", b""))) or "something that the kernel did not name"


def canary_nonce(subject: bytes) -> str | None:
    if CANARY_PREFIX not in subject and _CANARY_IN_HEX not in subject:
        return None
    match = _CANARY.search(denial(subject).path)
    return match[1].decode() if match else None


def refused_call(found: dict[bytes, bytes]) -> RefusedCall:
    return RefusedCall(int(found[b"syscall"]) & 0xFFFFFFFF, int(found[b"arch"], 16), int(found[b"code"], 16))
