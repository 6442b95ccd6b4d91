"""What the rest of the service asks of a store or a package database."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Dependency(NamedTuple):
    name: str  # As it can be declared.
    tree: bytes = b""  # A directory of the host. Without one, the dependency is a package of the root.
    needed_by: str = ""  # What pulled it in, if it was not declared.


class Provider(Protocol):
    def find(self, name: str) -> Dependency | None:
        """What a declared name stands for."""

    def explain_missing(self, names: Sequence[str]) -> str:
        """The message for names that were not found, with the remedy."""

    def owners(self, path: bytes) -> Sequence[str]:
        """The names that, if declared, would provide the file at this symlink-free path. The likeliest is first."""
