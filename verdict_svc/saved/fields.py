"""Taking typed values out of parsed JSON. A field that is missing or of another type is an error, never a default."""

import re
from typing import Any

from cagework_core.errors import BadInput
from cagework_core.text import show

_KINDS: dict[type, str] = {bool: "true or false", int: "a whole number", str: "text", list: "a list", dict: "an object"}
_LARGEST = 2**63
_SURROGATE = re.compile("[\ud800-\udfff]")


class Fields:
    def __init__(self, content: object, where: str = "") -> None:
        self._content: dict[str, Any] = _checked(content, dict, where or "the document")
        self._where = where

    def __contains__(self, key: str) -> bool:
        return self._content.get(key) is not None

    def get[Value](self, key: str, kind: type[Value]) -> Value:
        if key not in self._content:
            raise self.wrong(key, "is missing")
        return _checked(self._content[key], kind, self._name(key))

    def optional[Value](self, key: str, kind: type[Value]) -> Value | None:
        return self.get(key, kind) if key in self else None

    def choice[Value](self, key: str, choices: dict[str, Value]) -> Value:
        if (word := self.get(key, str).strip().lower()) not in choices:
            raise self.wrong(key, f'is "{show(word[:40])}", which is none of {", ".join(choices)}')
        return choices[word]

    def texts(self, key: str) -> tuple[str, ...]:
        where = f"each of {self._name(key)}"
        return tuple(_checked(item, str, where) for item in self.get(key, list))

    def hex(self, key: str) -> bytes:
        text = self.get(key, str)
        try:
            return bytes.fromhex(text)
        except ValueError:
            raise self.wrong(key, "must be hexadecimal") from None

    def path(self, key: str, raw: bytes) -> bytes:
        """The kernel names a file by its normal path. `/usr/share/locale/../../../etc` must match no expectation."""
        parts = raw.split(b"/")[1:]
        if b"\0" in raw or (raw.startswith(b"/") and raw != b"/" and not {b"", b".", b".."}.isdisjoint(parts)):
            raise self.wrong(key, f'is "{show(raw[:200])}", which is no path as the kernel writes one')
        return raw

    def object(self, key: str) -> Fields:
        return Fields(self.get(key, dict), self._name(key))

    def objects(self, key: str) -> list[Fields]:
        return [Fields(item, f"{self._name(key)}[{index}]") for index, item in enumerate(self.get(key, list))]

    def wrong(self, key: str, how: str) -> BadInput:
        return BadInput(f"{self._name(key)} {how}")

    def _name(self, key: str) -> str:
        return f"{self._where}.{key}" if self._where else key


def _checked[Value](value: Any, kind: type[Value], where: str) -> Value:
    if type(value) is not kind:  # Not isinstance: to Python, true is a number.
        raise BadInput(f"{where} must be {_KINDS[kind]}")
    if isinstance(value, int) and not 0 <= value < _LARGEST:
        raise BadInput(f"{where} is out of range")
    if isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
        raise BadInput(f"{where} holds half a surrogate pair")
    return value
