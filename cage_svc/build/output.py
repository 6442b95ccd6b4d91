"""/out after the build: its hash, and its hand-over to the host."""

import os
import stat
from typing import NamedTuple

from blake3 import blake3

from cage_svc.build import trees
from cagework_core.errors import BadInput, CageworkError
from cagework_core.text import show
from cagework_core.values.evidence import Output


class Made(NamedTuple):
    hash: str
    entries: tuple[Output, ...]
    skipped: list[bytes]


def open_destination(path: bytes) -> int:
    """Refuses a directory that holds anything: replacing would lose files, and merging would falsify the hash."""
    try:
        os.makedirs(path, exist_ok=True)
        directory = trees.open_directory(path)
    except OSError as error:
        raise BadInput(f"--out {show(path)}: {error.strerror}") from None
    if os.listdir(directory):
        raise BadInput(f"--out {show(path)} is not empty. Remove it, or name another directory")
    if not os.access(path, os.W_OK, effective_ids=True):
        raise BadInput(f"--out {show(path)} is not writable")
    return directory


def collect(destination: int | None) -> Made:
    """Call it only when every process of the build is gone, so that nothing changes under it."""
    try:
        out = trees.open_directory(b"/out")
        found = sorted(trees.walk(out))
        entries = tuple(
            Output(path, _digest(path, status, out)) for path, status in found if not trees.is_special(status)
        )
        if destination is not None:
            trees.copy(found, out, destination)
    except OSError as error:
        raise CageworkError(f"cannot hand over /out: {show(error.filename or b'.')}: {error.strerror}") from None
    tree = blake3(b"".join(path + b"\0" + digest for path, digest in entries))
    return Made(f"b3:{tree.hexdigest()}", entries, [path for path, status in found if trees.is_special(status)])


def _digest(path: bytes, status: os.stat_result, out: int) -> bytes:
    if stat.S_ISDIR(status.st_mode):
        return blake3(b"d").digest()
    if stat.S_ISLNK(status.st_mode):
        return blake3(b"l" + os.readlink(path, dir_fd=out)).digest()
    digest = blake3(b"x" if status.st_mode & stat.S_IXUSR else b"f")
    file = os.open(path, trees.READ, dir_fd=out)
    while block := os.read(file, 1 << 18):
        digest.update(block)
    os.close(file)
    return digest.digest()
