"""The two files of ldconfig: the cache that it writes for the loader, and the configuration that it reads."""

import codecs
import fnmatch
import os
import stat
import struct
from typing import BinaryIO

from cagework_core.errors import BadInput
from cagework_core.rootfs import RootFS
from cagework_core.text import show

MAX_CACHE = 1 << 24
MAX_CONFIGURATION = 1 << 16
MAX_LOOKUPS = 20_000
_OLD, _NEW = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"


def read_cache(file: BinaryIO, little_endian: bool) -> dict[bytes, list[tuple[int, bool, bytes]]]:
    """Each name's entries in order: flags, whether it is for some processors only, and the path.

    Like the loader, this takes a damaged cache for an empty one, and passes over a damaged entry.
    """
    data = file.read(MAX_CACHE)
    order = "<" if little_endian else ">"
    entries: list[tuple[int, ...]] = []
    strings = 0
    try:
        if data.startswith(_OLD):  # Until glibc 2.32 the old table came first, with the new one in its strings.
            strings = 16 + 12 * struct.unpack_from(order + "I", data, 12)[0]
            entries = [(*entry, 0) for entry in struct.iter_unpack(order + "iII", data[16:strings])]
        if data.startswith(_NEW, start := strings + -strings % 8):
            strings, end = start, start + 48 + 24 * struct.unpack_from(order + "I", data, start + 20)[0]
            entries = list(struct.iter_unpack(order + "iII4xQ", data[start + 48 : end])) if end <= len(data) else []
    except struct.error:
        return {}

    def text(offset: int) -> bytes:
        end = data.find(b"\0", strings + offset, strings + offset + 4096)
        return data[strings + offset : end] if end > 0 else b""

    index: dict[bytes, list[tuple[int, bool, bytes]]] = {}
    budget = 2 * MAX_CACHE  # Entries can share their strings, so a small file could stand for a huge index.
    for flags, key, value, hwcap in entries:
        name, path = text(key), text(value)
        if (budget := budget - len(name) - len(path)) < 0:
            return {}
        if name and path:
            index.setdefault(name, []).append((flags, hwcap != 0, path))
    return index


def configured_folders(fs: RootFS, path: bytes) -> list[bytes]:
    """The directories that ld.so.conf and the files that it includes name, in order."""
    folders: dict[bytes, None] = {}
    seen = set()
    lookups = 0
    pending = [(True, path)]
    while pending:
        is_include, text = pending.pop()
        if not is_include:
            folders[text] = None
            continue
        matches = [b""]
        for part in filter(None, text.split(b"/")):
            below = [(folder, name) for folder in matches for name in _names(fs, folder, part)]
            if (lookups := lookups + 1 + len(below)) > MAX_LOOKUPS:
                raise BadInput(f"{show(path)}: its includes take more than {MAX_LOOKUPS} lookups")
            matches = [folder + b"/" + name for folder, name in below if fnmatch.fnmatchcase(name, part)]
        for match in reversed(matches):
            found = fs.resolve(match)
            if stat.S_ISREG(found.mode) and found.real not in seen:
                seen.add(found.real)
                pending += reversed(_lines(fs.read(match, MAX_CONFIGURATION), os.path.dirname(match)))
    return list(folders)


def _names(fs: RootFS, folder: bytes, pattern: bytes) -> list[bytes]:
    if not any(char in pattern for char in b"*?["):
        return [pattern]
    return [name for name in fs.listdir(folder) if pattern.startswith(b".") or not name.startswith(b".")]


def _lines(text: bytes, folder: bytes) -> list[tuple[bool, bytes]]:
    lines = []
    for raw in text.removeprefix(codecs.BOM_UTF8).split(b"\n"):
        line = raw.partition(b"\0")[0].partition(b"#")[0].strip()
        if line.startswith((b"include ", b"include\t")):
            lines += [(True, os.path.join(folder, pattern)) for pattern in line.split()[1:]]
        elif line.startswith(b"/"):
            lines.append((False, line.partition(b"=")[0].rstrip()))  # "=libc6" gave a directory's type.
    return lines
