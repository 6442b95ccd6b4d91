"""What one file says about how it is loaded. The answers are cached, so a warm start needs no ELF parser."""

import os
import stat
from collections.abc import Callable
from io import BufferedReader
from typing import Any, NamedTuple

from cagework_core.errors import BadInput
from cagework_core.rootfs import Resolved, RootFS
from cagework_core.text import show
from policy_svc import cache

_FORMAT = 1  # Raise it when a cached value changes its shape or meaning.

Target = tuple[str, int, bool]  # The machine, the class in bits, and whether it is little-endian.


class Image(NamedTuple):
    target: Target | None = None  # None if it is no ELF file.
    fault: str = ""  # Why it cannot be loaded. Kept, not raised: a loader skips another machine's file unread.
    shebang: bytes = b""
    interpreter: bytes = b""
    soname: bytes = b""
    rpath: bytes | None = None
    runpath: bytes | None = None
    no_default_paths: bool = False
    needed: tuple[bytes, ...] = ()
    filters: tuple[tuple[bytes, bool], ...] = ()  # DT_FILTER and DT_AUXILIARY, and whether each is required.
    auditors: tuple[bytes, ...] = ()
    dlopens: tuple[tuple[tuple[bytes, ...], bool], ...] = ()  # Alternative names, and whether one is required.


class Images:
    """The files of one root, each looked up and read once."""

    def __init__(self, fs: RootFS) -> None:
        self.fs = fs
        self._found: dict[bytes, Resolved] = {}
        self._derived: dict[tuple[str, bytes], Any] = {}

    def find(self, path: bytes) -> Resolved:
        if (found := self._found.get(path)) is None:
            found = self._found[path] = self.fs.resolve(path)
        return found

    def is_directory(self, path: bytes) -> bool:
        return stat.S_ISDIR(self.find(path).mode)

    def image(self, found: Resolved) -> Image:
        return Image._make(self.derived("image", found, _read_image))

    def derived(self, topic: str, found: Resolved, read: Callable[[BufferedReader], Any]) -> Any:
        """What `read` makes of one file. Only this is cached: searches run afresh, so a new file is never missed."""

        def derive(watch: cache.Watch) -> Any:
            watch(found.host)
            with self.fs.open(found.real) as file:
                try:
                    return read(file)
                except OSError as error:
                    raise BadInput(f"{show(found.real)}: {error.strerror}") from None

        if (key := (topic, found.host)) not in self._derived:
            self._derived[key] = cache.cached(("elf", _FORMAT, *key), derive)
        return self._derived[key]


def _read_image(file: BufferedReader) -> tuple[object, ...]:
    from policy_svc.elf.reader import read_image

    # Files of /proc claim to be empty, and reading some of them takes data from their rightful reader.
    return tuple(read_image(file) if os.fstat(file.fileno()).st_size else Image())
