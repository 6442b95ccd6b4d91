"""Recipe files. They belong to the orchestrator, so only [cage] and [deps] refuse keys that are unknown."""

import os
import re
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

from cagework_core.errors import BadInput
from cagework_core.text import quote, show, suggest
from cagework_core.values.build import Build, Document
from cagework_core.values.policy import Expectation
from policy_svc.documents import read_document, text_of
from policy_svc.language import expectation

MAX_BYTES = 4 << 20
_KEYS = {
    "": ("name", "source", "deps", "build", "cage"),
    "source": ("path",),
    "deps": ("build",),
    "build": ("script",),
    "cage": ("root", "store", "base", "expect", "policy", "env", "timeout"),
}
_OURS = ("deps", "cage")
_MOST_KEYS = 100  # Of one table, that are looked at for slips.


class Recipe(NamedTuple):
    name: str
    build: Build  # Its paths are absolute, but for trees among `deps`, which are relative to `directory`.
    expectations: tuple[Expectation, ...]
    notes: tuple[str, ...]


def read_recipe(path: bytes, directory: bytes) -> Recipe:
    file = _File(read_document(path, directory, MAX_BYTES))
    folder = os.path.dirname(os.path.join(directory, path))

    def place(table: str, key: str) -> bytes:
        return os.path.join(folder, value) if (value := file.text(table, key)) else b""

    script = file.text("build", "script")
    build = Build(
        directory=folder,
        root=place("cage", "root"),
        src=place("source", "path") or folder,
        deps=file.texts("deps", "build"),
        store=place("cage", "store"),
        base=file.text("cage", "base").decode(),
        policies=file.policies(folder),
        env=file.environment(),
        timeout=file.timeout(),
        command=(b"/bin/sh", b"-ec", script) if script.strip() else (),
    )
    name = file.text("", "name") or os.path.splitext(os.path.basename(path))[0]
    return Recipe(show(name), build, file.expectations(), tuple(file.slips()))


def deps_of(document: Document) -> tuple[bytes, ...]:
    return _File(document).texts("deps", "build")


def _near(key: str, name: str) -> bool:
    """Two letters swapped, or one too many or too few."""
    if len(key) == len(name):
        return sorted(key) == sorted(name)
    short, long = sorted((key, name), key=len)
    return len(long) == len(short) + 1 and any(long[:at] + long[at + 1 :] == short for at in range(len(long)))


class _File:
    def __init__(self, document: Document) -> None:
        self._name, self._text = document.name, text_of(document)
        try:
            self._data = tomllib.loads(self._text)
        except (ValueError, RecursionError) as error:
            at = re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", str(error))
            lines = self._text.split("\n")
            line, cause = (int(at[2]), at[1]) if at else (len(lines), str(error))
            text = quote(lines[line - 1].removesuffix("\r"))
            raise BadInput(f"{self._name}:{line}: not valid TOML: {show(cause)}, in {text}") from None
        for table, known in _KEYS.items():
            for key in self._table(table):
                # A key that differs only in case is surely meant for us, and ignoring it would drop its content.
                if key not in known and (table in _OURS or key.lower() in known):
                    inside = f" in [{table}]" if table else ""
                    advice = suggest(key[:40], known) or f" Use {', '.join(known)}."
                    raise self._fault(table, key, f'unknown key "{show(key)}"{inside}.{advice}')

    def slips(self) -> Iterator[str]:
        """The orchestrator's keys that look like one of ours which the file lacks: misspelt, or in another table."""
        for table, known in _KEYS.items():
            for key in list(self._table(table))[:_MOST_KEYS]:
                if key in known:
                    continue
                if meant := next((name for name in known if name not in self._table(table) and _near(key, name)), ""):
                    yield f'{self._origin(table, key)}: {quote(key)} is ignored. Did you mean "{meant}"?'
                elif key in _KEYS["cage"] and key not in self._table("cage"):
                    yield f"{self._origin(table, key)}: {quote(key)} is ignored here. Does it belong under [cage]?"

    def text(self, table: str, key: str) -> bytes:
        return self._string(table, key, self._table(table).get(key, ""), "a string")

    def texts(self, table: str, key: str) -> tuple[bytes, ...]:
        values = self._table(table).get(key, [])
        if not isinstance(values, list) or "" in values:
            raise self._fault(table, key, f'"{key}" must be a list of strings, none of them empty')
        return tuple(self._string(table, key, value, "a list of strings") for value in values)

    def environment(self) -> tuple[bytes, ...]:
        values = self._table("cage").get("env", {})
        if not isinstance(values, dict) or any(not name or "=" in name for name in values):
            raise self._fault("cage", "env", '"env" must be a table of names and values, such as { CC = "gcc" }')
        pairs = (f"{name}={value}" if type(value) in (str, int) else None for name, value in values.items())
        return tuple(self._string("cage", "env", pair, "a table of strings") for pair in pairs)

    def timeout(self) -> float:
        value = self._table("cage").get("timeout", 0)
        if type(value) not in (int, float) or not 0 <= value < 1 << 63:
            raise self._fault("cage", "timeout", '"timeout" must be a number of seconds, or 0 for no limit')
        return float(value)

    def expectations(self) -> tuple[Expectation, ...]:
        origin = self._origin("cage", "expect")
        patterns = self.texts("cage", "expect")
        try:
            return tuple(expectation(pattern, "", origin) for pattern in patterns)
        except BadInput as error:
            raise BadInput(f"{origin}: {error}") from None

    def policies(self, folder: bytes) -> tuple[Document, ...]:
        names = self.texts("cage", "policy")
        try:
            return tuple(read_document(name, folder) for name in names)
        except BadInput as error:
            raise self._fault("cage", "policy", str(error)) from None

    def _table(self, name: str) -> dict[str, Any]:
        table = self._data.get(name, {}) if name else self._data
        if not isinstance(table, dict):
            raise self._fault("", name, f'"{name}" must be a table, which starts with the line [{name}]')
        return table

    def _string(self, table: str, key: str, value: object, wanted: str) -> bytes:
        if not isinstance(value, str):
            raise self._fault(table, key, f'"{key}" must be {wanted}')
        if "\0" in value:
            raise self._fault(table, key, f'"{key}" cannot hold a NUL character')
        return value.encode()

    def _fault(self, table: str, key: str, cause: str) -> BadInput:
        return BadInput(f"{self._origin(table, key)}: {cause}")

    def _origin(self, table: str, key: str) -> str:
        """tomllib keeps no positions, so this looks for the key's first mention after its table's."""
        at = 0
        for word in filter(None, (table, key)):
            mention = re.compile(rf"""(?:^|[\[{{.,])[ \t"']*{re.escape(word)}["' \t]*[]=.]""", re.MULTILINE)
            if found := mention.search(self._text, at):
                at = found.end() - 1
        line = self._text.count("\n", 0, at) + 1
        return f"{self._name}:{line}"
