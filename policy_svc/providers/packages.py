"""What dpkg and apk have in common: installed packages that need one another and own files."""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from cagework_core.errors import BadInput
from cagework_core.rootfs import RootFS
from cagework_core.text import show, suggest
from policy_svc.cache import Watch
from policy_svc.providers.owners import Owners
from policy_svc.providers.provider import Dependency

# A requirement as it is written, and the installed packages that meet it, the best first.
Need = tuple[str, tuple[str, ...]]


class Packages(ABC):
    """One request's look at a root's database."""

    install_command: str

    def __init__(self, fs: RootFS) -> None:
        self.fs = fs

    @property
    @abstractmethod
    def needs(self) -> Mapping[str, Sequence[Need]]:
        """Every installed package, and what it requires."""

    @abstractmethod
    def candidates(self, name: str) -> Sequence[str]:
        """The installed packages that have or provide a name."""

    @abstractmethod
    def listings(self, packages: Iterable[str] | None, watch: Watch) -> Iterator[tuple[str, list[bytes]]]:
        """Each package, or all of them, with its paths as recorded: they may be missing, or cross symlinks."""

    def preferred(self, need: Need) -> str | None:
        """The one among several candidates that the root is set up to use."""
        return None

    def find(self, name: str) -> Dependency | None:
        if not (candidates := tuple(self.candidates(name))):
            return None
        return Dependency(self.preferred((name, candidates)) or candidates[0])

    def explain_missing(self, names: Sequence[str]) -> str:
        if phrase := next((name for name in names if re.search(r"[\s,(<=>]", name)), ""):
            return f"{show(phrase)}: not a package's name. Declare each name by itself, with no version."
        listed = [show(name) for name in names]
        advice = suggest(names[0][:80], self.needs) if len(names) == 1 else ""
        where = "" if self.fs.root == b"/" else f" in {show(self.fs.root)}"
        command = " ".join([self.install_command, *listed])
        return f"{', '.join(listed)}: not installed{where}.{advice} To install: {command}"

    def owners(self, path: bytes) -> Sequence[str]:
        return self.index.of(path)

    @cached_property
    def index(self) -> Owners:
        return Owners(self.fs, type(self).__name__, lambda watch: self.listings(None, watch))

    def close(self, wanted: Iterable[Dependency], have: Iterable[str] = ()) -> list[Dependency]:
        """The packages and all that they need, without those in `have`.

        A choice among several packages waits until all that is certain is known, and falls on one that is there
        anyway if it can, as it would in a fresh installation.
        """
        chosen, closure = set(have), []
        certain = deque(wanted)
        choices: deque[tuple[str, tuple[str, ...]]] = deque()
        while certain or choices:
            if not certain:
                asker, candidates = choices.popleft()
                if chosen.isdisjoint(candidates):
                    certain.append(Dependency(candidates[0], needed_by=asker))
            elif (package := certain.popleft()).name not in chosen:
                chosen.add(package.name)
                closure.append(package)
                for need in self.needs[package.name]:
                    if not need[1]:
                        raise BadInput(f"{show(package.name)} needs {self.explain_missing([need[0]])}")
                    if pick := need[1][0] if len(need[1]) == 1 else self.preferred(need):
                        if pick not in chosen:
                            certain.append(Dependency(pick, needed_by=package.name))
                    else:
                        choices.append((package.name, need[1]))
        return closure

    def read(self, path: bytes, watch: Watch) -> bytes | None:
        """A file of the database, or nothing if it is missing."""
        found = self.fs.resolve(path)
        for link in found.links:
            watch(self.fs.resolve(link, follow=False).host)
        watch(found.host)
        return self.fs.read(path) if found.mode else None
