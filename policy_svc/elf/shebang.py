"""A script's first line as the kernel reads it, and its argument as `env` reads it."""

import re
from collections.abc import Mapping

from cagework_core.errors import BadInput

_LINE_LIMIT = 256
_LIBC_PATH = b"/bin:/usr/bin"  # Where execvp looks when PATH is unset.
_LONG_OPTIONS = {b"ignore-environment": b"i", b"unset": b"u", b"chdir": b"C", b"argv0": b"a", b"split-string": b"S"}
_ESCAPES = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"f": b"\f", b"v": b"\v"}
_PIECE = re.compile(rb"""(\s+|\\_)|'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)"|(\\.|\$\{\w+\}|[^'"\\])""", re.DOTALL)


def parse(start: bytes) -> tuple[bytes, bytes]:
    """The interpreter, and its one argument. Only blanks and tabs separate: a carriage return is part of a word."""
    line, newline, _ = start[2:_LINE_LIMIT].partition(b"\n")
    interpreter, *argument = re.split(rb"[ \t]+", line.partition(b"\0")[0].lstrip(b" \t"), maxsplit=1)
    if not interpreter:
        raise BadInput("the #! line names no interpreter")
    if len(start) >= _LINE_LIMIT and not newline and not argument and b"\0" not in line:
        raise BadInput(f"the #! line's interpreter does not end within {_LINE_LIMIT} bytes")
    return interpreter, b"".join(argument).rstrip(b" \t")


def env_command(argument: bytes, inherited: Mapping[bytes, bytes]) -> tuple[bytes, dict[bytes, bytes]]:
    """The command that `env ARGUMENT` runs, or nothing, and the environment in which it is looked up and run."""
    environment = dict(inherited)
    words = [argument] if argument else []
    for _ in range(_LINE_LIMIT):  # A variable can expand to another -S, without end.
        if not words or not words[0].startswith(b"-"):
            break
        word = words.pop(0)
        if word == b"--":
            break
        letters = word[1:] or b"i"
        if word.startswith(b"--"):
            name, _, value = word[2:].partition(b"=")
            letters = b"".join(short + value for long, short in _LONG_OPTIONS.items() if long.startswith(name))
        flags, option, value = [*re.split(rb"([uCaS])", letters, maxsplit=1), b"", b""][:3]
        if b"i" in flags:
            environment.clear()
        if option and not value and words:
            value = words.pop(0)
        if option == b"u":
            environment.pop(value, None)
        elif option == b"S":
            words[:0] = _split(value, inherited)
    while words and b"=" in words[0]:
        name, _, environment[name] = words.pop(0).partition(b"=")
    environment.setdefault(b"PATH", _LIBC_PATH)
    return words[0] if words else b"", environment


def _split(text: bytes, environment: Mapping[bytes, bytes]) -> list[bytes]:
    def expand(match: re.Match[bytes]) -> bytes:
        escaped, variable = match.groups()
        if variable:
            return environment.get(variable, b"")
        return b" " if escaped == b"_" else _ESCAPES.get(escaped, escaped)

    words: list[bytes] = []
    position, in_word = 0, False
    while position < len(text):
        if not (piece := _PIECE.match(text, position)):
            raise BadInput("the #! line has an open quote or a stray backslash")
        position = piece.end()
        blank, single, double, bare = piece.groups()
        if bare == b"\\c" or (bare == b"#" and not in_word):
            break
        if not blank and not in_word:
            words.append(b"")
        in_word = not blank
        if single is not None:
            words[-1] += re.sub(rb"\\([\\'])", rb"\1", single)
        elif in_word:
            words[-1] += re.sub(rb"\\(.)|\$\{(\w+)\}", expand, double or bare or b"")
    return words
