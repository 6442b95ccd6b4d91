"""/out after the build: its hash, and its hand-over to the host."""

import contextlib
import os
import stat
from collections.abc import Callable
from typing import NamedTuple

from blake3 import blake3

from cage_svc.build import trees
from cagework_core.errors import BadInput, CageworkError
from cagework_core.text import show
from cagework_core.values.evidence import Output

# Raises unless the host lets a build write this name in this open directory.
Admit = Callable[[int, bytes], None]


class Made(NamedTuple):
    hash: str
    entries: tuple[Output, ...]
    skipped: list[bytes]


def open_destination(path: bytes, admit: Admit) -> int:
    """Refuses a directory that holds anything: replacing would lose files, and merging would falsify the hash."""
    try:
        made = _reach(os.path.realpath(path), admit)
        admit(made, b"")
        directory = os.open(b".", os.O_RDONLY, dir_fd=made)
        os.close(made)
    except OSError as error:
        raise BadInput(f"--out {show(path)}: {error.strerror}") from None
    if os.listdir(directory):
        raise BadInput(f"--out {show(path)} is not empty. Remove it, or name another directory")
    if not os.access(b".", os.W_OK, dir_fd=directory, effective_ids=True):
        raise BadInput(f"--out {show(path)} is not writable")
    return directory


def _reach(path: bytes, admit: Admit) -> int:
    """Opens a directory. Each missing one is admitted first, and made by descriptor, so no symlink can divert it."""
    with contextlib.suppress(FileNotFoundError):
        return os.open(path, os.O_PATH | os.O_DIRECTORY)
    above, name = _reach(os.path.dirname(path), admit), os.path.basename(path)
    try:
        admit(above, name)
        with contextlib.suppress(FileExistsError):
            os.mkdir(name, dir_fd=above)
        return os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
    finally:
        os.close(above)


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
