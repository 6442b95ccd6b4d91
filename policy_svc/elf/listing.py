"""A closure as policy text."""

import codecs
import os
from typing import NamedTuple

from cagework_core.errors import BadInput
from cagework_core.policy_text import quote_path
from cagework_core.rootfs import RootFS
from cagework_core.text import show
from policy_svc.elf.closure import DEFAULT_PATH, closure, which


class Listing(NamedTuple):
    lines: list[str]
    problems: list[str]  # One for each thing that is needed and not there.


def list_closure(root: bytes, names: list[bytes], explain: bool) -> Listing:
    """On the host, names mean what they do in the caller's shell. Another root knows nothing of that shell."""
    fs = RootFS(root)
    env = os.environb if fs.root == b"/" else {}
    found = closure(fs, [_locate(fs, name, env.get(b"PATH", DEFAULT_PATH)) for name in names], env)
    if found.opaque:
        with fs.open(found.opaque[0]) as file:
            marked = file.read(5) == codecs.BOM_UTF8 + b"#!"
        cause = "a byte order mark stands before its #!" if marked else "it starts with neither an ELF header nor #!"
        raise BadInput(f"{show(found.opaque[0])}: not a program: {cause}")
    reasons = dict(found.files)
    granted = set(reasons)
    for link in found.links:
        target = fs.resolve(link).real
        reasons[link] = f"{show(link)} leads to {show(target)}"
        if (
            target in granted
        ):  # A rule follows symlinks, so one for a link to a directory would grant all that is in it.
            granted.add(link)
    lines = []
    for path, why in sorted(reasons.items()):
        if explain:
            lines.append(f"# {why}")
        if path in granted:
            lines.append(f"ro {quote_path(path)}")
    return Listing(lines, [str(missing) for missing in found.missing])


def _locate(fs: RootFS, name: bytes, path: bytes) -> bytes:
    here = b"/" if fs.root != b"/" or name.startswith(b"/") else os.getcwdb()
    if b"/" in name:
        return os.path.join(here, name)
    if found := which(fs, name, path):
        return found
    if name and fs.resolve(beside := os.path.join(here, name)).mode:
        return beside
    raise BadInput(f"{show(name)}: no such program in {show(path)}")
