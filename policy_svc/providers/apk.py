"""The packages of a root that apk manages."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from policy_svc import cache
from policy_svc.memory import remembered
from policy_svc.providers.packages import Need, Packages

INSTALLED = b"/lib/apk/db/installed"
_FORMAT = 1

_Graph = tuple[dict[str, list[str]], dict[str, list[Need]]]


class Apk(Packages):
    install_command = "apk add"

    @cached_property
    def _graph(self) -> _Graph:
        return remembered(("apk", _FORMAT, self.fs.root), lambda watch: _graph(self._records(watch)))

    @property
    def needs(self) -> Mapping[str, Sequence[Need]]:
        return self._graph[1]

    def candidates(self, name: str) -> Sequence[str]:
        return self._graph[0].get(name, ())

    def listings(self, packages: Iterable[str] | None, watch: cache.Watch) -> Iterator[tuple[str, list[bytes]]]:
        records = self._records(watch)
        for package in records if packages is None else packages:
            folder, paths = b"", []
            for key, value in re.findall(rb"(?m)^([FR]):(.*)", records.get(package, b"")):
                if key == b"F":
                    folder = (b"/" + value).rstrip(b"/")
                paths.append(folder + b"/" + value if key == b"R" else folder or b"/")
            yield package, paths

    def _records(self, watch: cache.Watch) -> dict[str, bytes]:
        records = (self.read(INSTALLED, watch) or b"").split(b"\n\n")
        return {name: record for record in records for name in _words(record, b"P")[:1]}


def _graph(records: dict[str, bytes]) -> _Graph:
    offers = {package: [package] for package in records}
    for package, record in records.items():
        for provided in _words(record, b"p"):
            if package not in (providers := offers.setdefault(_name(provided), [])):
                providers.append(package)
    needs = {}
    for package, record in records.items():
        names = [_name(word) for word in _words(record, b"D") if not word.startswith("!")]  # "!" marks a conflict.
        needs[package] = [(name, tuple(offers.get(name, ()))) for name in names]
    return offers, needs


def _words(record: bytes, key: bytes) -> list[str]:
    return [os.fsdecode(word) for value in re.findall(rb"(?m)^%s:(.*)" % key, record) for word in value.split()]


def _name(word: str) -> str:
    """Without its version or its repository's tag. Only one version of a name can be installed."""
    return re.split(r"[<>=~@]", word, maxsplit=1)[0]
