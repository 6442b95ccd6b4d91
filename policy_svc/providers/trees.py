"""Directories of the host that are laid over the root."""

import os
from collections.abc import Iterator

from cagework_core.errors import BadInput
from cagework_core.text import show
from policy_svc.cache import Watch


def walk(tree: bytes, watch: Watch) -> Iterator[tuple[bytes, os.DirEntry[bytes]]]:
    """Each entry with its path from the tree's top, a directory before its contents. No symlink is followed."""
    pending = [tree]
    start = len(tree.rstrip(b"/"))
    while pending:
        watch(folder := pending.pop())
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise BadInput(f"{show(folder)}: {error.strerror}") from None
        for entry in entries:
            yield entry.path[start:], entry
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
