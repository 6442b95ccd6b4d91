"""Writing a user's file so that a failure loses nothing."""

import os
import shutil
import stat

from cagework_core.errors import BadInput
from cagework_core.text import show


def require_writable(path: bytes) -> None:
    """Fails now, and not after a long build."""
    directory = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path) or not os.access(path if os.path.exists(path) else directory, os.W_OK):
        raise BadInput(f"{show(path)}: cannot write a file there")


def write_atomically(path: bytes, content: bytes) -> None:
    """Keeps an existing file's mode and owner, and a symlink to it. A pipe or a device is simply written to."""
    before = os.stat(path) if os.path.exists(path) else None
    if before and not stat.S_ISREG(before.st_mode):
        with open(path, "wb") as file:
            file.write(content)
        return
    path = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(path), b".cagework-" + os.urandom(8).hex().encode())
    try:
        with open(draft, "xb") as file:
            if before:
                shutil.copymode(path, draft)
                if os.geteuid() == 0:
                    os.chown(draft, before.st_uid, before.st_gid)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        if os.path.lexists(draft):
            os.unlink(draft)
