"""The key under which a result may be reused: a digest of all that could change it.

An undeclared file matters too, since its arrival turns a failed probe into a denial. So a root counts whole. The
host's own root holds logs and data that never rest: there the system's directories count whole, and the rest
wherever the policy, the command, the environment, the sources or an earlier denial names it.
"""

import functools
import os
import re
import stat
import threading
from collections.abc import Iterable, Iterator, Sequence

from blake3 import blake3

from cagework.sweep.trees import names_in, stamp, status_of, tree_digest, walk
from cagework_core import __version__, contract
from cagework_core.paths import is_covered, join
from cagework_core.values.build import Job
from cagework_core.values.derivation import Attributions
from cagework_core.values.evidence import Denial
from cagework_core.values.policy import Access

SYSTEM = frozenset(b"/bin /etc /lib /lib32 /lib64 /libx32 /opt /sbin /usr".split())
_ABSENT = frozenset((*contract.REPLACED, *contract.HIDDEN))
_ACCOUNTED = SYSTEM | _ABSENT
_PATH_TAIL = rb"(?:/[\w.+@=,~-]{1,255}){0,64}"
_BLOCK, _OVERLAP = 1 << 22, 4096


class Keys:
    """Makes the keys of one sweep. It walks each root and dependency once, however many recipes share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._trees: dict[tuple[bytes, bytes], bytes] = {}
        elsewhere = [name for name in names_in(b"/") if b"/" + name not in _ACCOUNTED]
        self._mention = re.compile(
            b"/(?:%s)(?![\\w.-])%s" % (b"|".join(map(re.escape, elsewhere)) or b"\0", _PATH_TAIL)
        )

    def before(self, recipe: bytes, job: Job) -> bytes:
        """Taken before the build, so that what changes while it runs is seen as a change by the next sweep."""
        digest = blake3(repr((__version__, os.uname().release, os.geteuid(), job)).encode())
        mentioned = set(self._mention.findall(b"\n".join((*job.command, *job.env))))
        for top in (recipe, job.src):
            for path, status in walk(os.path.realpath(top)):
                digest.update(path + b"\0" + stamp(status))
                for block in _content(path, status.st_mode if status else 0):
                    digest.update(block)
                    mentioned.update(self._mention.findall(block))
        root = job.view.root
        for top in _trees_of_root(job):
            digest.update(self._tree(join(root, top), root))
        for layer in job.view.layers:
            digest.update(self._tree(layer.source))
        if root == b"/":
            digest.update(_glance([b"/", *sorted(mentioned)]))
        return digest.digest()

    def _tree(self, top: bytes, root: bytes = b"") -> bytes:
        with self._lock:
            if (top, root) not in self._trees:
                self._trees[top, root] = tree_digest(top, {join(root, path) for path in _ABSENT} if root else ())
            return self._trees[top, root]


def finish(before: bytes, job: Job, denials: Sequence[Denial], attributions: Attributions) -> str:
    """Adds what the denials depend on: the denied files, and who provides them."""
    digest = blake3(before + repr(attributions).encode())
    if job.view.root == b"/":
        digest.update(_glance(denial.path for denial in denials if denial.path))
    return digest.hexdigest()


def _trees_of_root(job: Job) -> list[bytes]:
    if job.view.root != b"/":
        return [b"/", *job.view.exposed]
    granted = (path for grant in job.policy.grants if grant.access is not Access.LIST for path in grant.paths)
    system = {*SYSTEM, *(real for top in SYSTEM for real in _leading_out(top))}
    return [*sorted(system), *job.view.exposed, *(path for path in granted if not _is_accounted(path))]


def _leading_out(top: bytes) -> Iterator[bytes]:
    """Where a system directory, or one in it, really is if that is elsewhere, as /opt and /usr/local can be."""
    for path in (top, *(join(top, name) for name in names_in(top))):
        if os.path.islink(path) and os.path.isdir(path) and not _is_accounted(real := os.path.realpath(path)):
            yield real


def _is_accounted(path: bytes) -> bool:
    return path.startswith(b"/usr/") or is_covered(path, _ACCOUNTED)


def _glance(paths: Iterable[bytes]) -> bytes:
    """What `stat` and a listing tell of the host's paths."""
    digest = blake3()
    for path in paths:
        if not _is_accounted(path):
            digest.update(b"\0".join((path, stamp(status_of(path, follow=True)), *names_in(path), b"")))
    return digest.digest()


def _content(path: bytes, mode: int) -> Iterator[bytes]:
    """A link's target, or a file in blocks that overlap, so that no name in it is seen only in halves."""
    if stat.S_ISLNK(mode):
        yield os.readlink(path)
    elif stat.S_ISREG(mode):
        tail = b""
        with open(path, "rb") as file:
            for block in iter(functools.partial(file.read, _BLOCK), b""):
                yield tail + block
                tail = block[-_OVERLAP:]
