"""Colour for a terminal, by the part that a text plays."""

from collections.abc import Callable

Paint = Callable[[str, str], str]
_STYLES = {
    "heading": "1",
    "aside": "2",
    "paste": "36",
    "hermetic": "1;32",
    "impure": "1;31",
    "build_failed": "1;33",
    "no_evidence": "1;35",
}


def painter(color: bool) -> Paint:
    """A function of a part, or a verdict, and a text."""
    return lambda part, text: f"\x1b[{_STYLES[part]}m{text}\x1b[0m" if color else text
