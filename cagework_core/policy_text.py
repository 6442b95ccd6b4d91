"""How a path is written in a line of policy text."""

from cagework_core.text import show


def quote_path(path: bytes) -> str:
    """The path as it is, or in double quotes with backslash escapes if a bare line could not carry it."""
    shown = show(path)
    if shown.encode() == path and shown == shown.strip() and not shown.startswith('"'):
        return shown
    return '"' + shown.replace('"', '\\"') + '"'


def quote_pattern(path: bytes) -> str:
    """The argument of an `expect` line that matches this path and no other."""
    return quote_path(b"".join(b"[%c]" % byte if byte in b"*?[" else b"%c" % byte for byte in path))
