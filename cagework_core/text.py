"""Text that users typed, and users' bytes shown as text."""

from collections.abc import Iterable

_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}


def show(raw: bytes | str) -> str:
    """One printable line that stands for exactly these bytes, and cannot move a terminal's cursor."""
    text = raw.decode(errors="surrogateescape") if isinstance(raw, bytes) else raw
    if text.isprintable() and "\\" not in text:
        return text
    return "".join(_ESCAPES.get(char) or (char if char.isprintable() else _hex(char)) for char in text)


def _hex(char: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in char.encode(errors="surrogateescape"))


def suggest(word: str, known: Iterable[str]) -> str:
    """The tail of a message about a misspelt word: ' Did you mean "rw"?', or nothing."""
    import difflib

    names = sorted(known)
    transposed = [name for name in names if sorted(name) == sorted(word.lower())]
    close = transposed or difflib.get_close_matches(word, names, n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def quote(word: str) -> str:
    """A user's word inside a message, cut short if it is long."""
    return f'"{show(word[:80])}{"..." * (len(word) > 80)}"'
