"""Reads the conditions and values of the syscall language."""

import re

from cage_svc.seccomp.arch import Arch, argument_width
from cage_svc.seccomp.rules import OPERATORS, Condition
from cagework_core.errors import BadInput
from cagework_core.text import quote, suggest

_SHAPE = re.compile(
    r"arg(?P<arg>[0-5])(?::(?P<width>32|64))?(?: ?& ?(?P<mask>[^=!<>]+?))?"
    r"(?: ?(?P<op>[=!<>]=|[=<>]) ?| (?P<among>in|not in) )(?P<values>[^=!<>]+)"
)
_NUMBER = re.compile(r"-?(0x[0-9a-f]{1,32}|0o[0-7]{1,32}|0b[01]{1,64}|0|[1-9][0-9]{0,31})")


def parse_condition(text: str, syscall: str, arch: Arch) -> Condition:
    """`text` is in lower case, with single spaces."""
    shape = _SHAPE.fullmatch(text)
    if not shape:
        raise BadInput(
            f'cannot read the condition {quote(text)}. Write it like "arg1 == TIOCSTI", "arg2 & PROT_EXEC != 0" '
            'or "arg0 in 1, 2", with arg0 to arg5, and join conditions with "and"'
        )
    arg = int(shape["arg"])
    width = int(shape["width"]) if shape["width"] else argument_width(syscall, arg)
    if width is None:
        raise BadInput(f'{syscall} is not known to take arg{arg}. To test it anyway, write "arg{arg}:64"')
    mask = _fit(shape["mask"], width, arch) if shape["mask"] else (1 << width) - 1
    if shape["among"]:
        op, words = "==" if shape["among"] == "in" else "!=", shape["values"].strip("() ").split(",")
    else:
        op, words = shape["op"] if shape["op"] in OPERATORS else "==", [shape["values"]]
    values = tuple(_fit(word, width, arch) for word in words)

    # Any of these mistakes would quietly turn a refusal off.
    if not mask:
        raise BadInput(f"the mask in {quote(text)} is zero, so the result never varies")
    if op in ("==", "!="):
        if any(value & ~mask for value in values):
            raise BadInput(f"the value in {quote(text)} has bits outside the mask, so the result never varies")
    elif parse_value(words[0], arch) < 0 or OPERATORS[op](0, values[0]) == OPERATORS[op](mask, values[0]):
        raise BadInput(f"{quote(text)} does not mean what it says: arguments are unsigned, here from 0 to {mask:#x}")
    return Condition(arg, mask, op, values)


def parse_value(text: str, arch: Arch) -> int:
    """Numbers and constants, joined by |."""
    value = 0
    for part in text.strip("() ").split("|"):
        word = part.strip()
        if _NUMBER.fullmatch(word.lower()):
            value |= int(word, 0)
        elif word.upper() in arch.constants:
            value |= arch.constants[word.upper()]
        elif re.fullmatch("0[0-7]+", word):
            raise BadInput(f'{quote(word)} could be octal or decimal. Write "0o{word[1:]}" for octal')
        else:
            hint = suggest(word.upper(), arch.constants)
            raise BadInput(f"{quote(word.upper())} is neither a number nor a constant of {arch.name}.{hint}")
    return value


def unsigned(value: int, width: int) -> int:
    """A negative value becomes its two's complement."""
    if not -(1 << width - 1) <= value < 1 << width:
        raise BadInput(f"{value:#x} does not fit in {width} bits, the width of the argument")
    return value % (1 << width)


def _fit(text: str, width: int, arch: Arch) -> int:
    return unsigned(parse_value(text, arch), width)
