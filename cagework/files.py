"""Writing a user's file so that a failure loses nothing."""

import contextlib
import os
import shutil
import stat

from cagework_core.errors import BadInput
from cagework_core.text import show


def require_writable(path: bytes) -> None:
    """Fails now, and not after a long build."""
    if not path:
        raise BadInput("the name of the file to write is empty")
    if _own_stream(path):
        return
    needed = [path] if os.path.exists(path) else []
    if not needed or os.path.isfile(path):  # The new content is drafted beside it.
        needed.append(os.path.dirname(os.path.realpath(path)))
    if os.path.isdir(path) or not all(os.access(place, os.W_OK) for place in needed):
        raise BadInput(f"{show(path)}: cannot write a file there")


def write_atomically(path: bytes, content: bytes) -> None:
    """Keeps an existing file's mode and owner, and a symlink to it. A pipe or a device is simply written to."""
    before, stream = os.stat(path) if os.path.exists(path) else None, _own_stream(path)
    if stream or (before and not stat.S_ISREG(before.st_mode)):
        with open(stream or path, "wb", closefd=not stream) as file:
            file.write(content)
        return
    path = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(path), b".cagework-" + os.urandom(8).hex().encode())
    try:
        with open(draft, "xb") as file:
            if before:
                shutil.copymode(path, draft)
                with contextlib.suppress(PermissionError):  # Only root can give a file away, or name any group.
                    os.chown(draft, before.st_uid if os.geteuid() == 0 else -1, before.st_gid)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        if os.path.lexists(draft):
            os.unlink(draft)


def _own_stream(path: bytes) -> int | None:
    """Standard output or error, if the path leads there. To replace the log behind it would lose the log."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None
