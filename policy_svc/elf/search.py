"""What the two loaders' searches have in common."""

from collections.abc import Iterable, Iterator

from cagework_core.errors import BadInput
from cagework_core.rootfs import Resolved
from cagework_core.text import show
from policy_svc.elf.image import Image, Images, Target

MAX_STEPS = 200_000
AFTER_LDCONFIG = "through ld.so.conf, once ldconfig has run"

# A path to try, and the condition on which the loader takes it ("glibc-hwcaps/x86-64-v3"), or "" if it always does.
Candidate = tuple[bytes, str]


class Loaded:
    """An object in the process. `path` is the one it was opened by, which is what $ORIGIN means."""

    __slots__ = ("certain", "found", "image", "optional", "parent", "path")

    def __init__(self, path: bytes, found: Resolved, image: Image, parent: Loaded | None = None) -> None:
        self.path, self.found, self.image, self.parent = path, found, image, parent
        self.certain = True  # Whether every run loads it, on any processor.
        self.optional = False  # Whether the program goes on if it fails to load.

    @property
    def origin(self) -> bytes:
        return self.path.rpartition(b"/")[0] or b"/"

    def lineage(self) -> Iterator[Loaded]:
        """Itself, then what loaded it, up to the program."""
        member: Loaded | None = self
        while member:
            yield member
            member = member.parent


class Search:
    """One loader's rules, for one program."""

    is_glibc = False
    path_limit = 4096

    def __init__(self, images: Images, target: Target, library_path: bytes) -> None:
        self.images, self.target, self.library_path = images, target, library_path
        self.consulted: dict[bytes, Resolved] = {}  # The loader's own files, as far as it came to read them.
        self._steps = 0

    def candidates(self, name: bytes, asker: Loaded) -> Iterable[Candidate]:
        """In the loader's order, and lazily: its own files are read only if the search gets that far."""
        raise NotImplementedError

    def is_built_in(self, name: bytes) -> bool:
        return False

    def find(self, name: bytes, asker: Loaded) -> list[tuple[Loaded, str]]:
        """Each file that some processor would get for the name, up to the first that all would."""
        hits = []
        for path, condition in self.candidates(name, asker):
            self.step(asker, len(path))
            if not self.is_usable(path) or not (found := self.images.find(path)).mode:
                continue
            image = self.images.image(found)
            if self.is_glibc and image.target not in (None, self.target):
                continue
            if image.fault or image.target != self.target:
                fault = image.fault or ("built for another machine" if image.target else "not an ELF file")
                raise BadInput(f"{show(found.real)}: {fault} (needed by {show(asker.found.real)})")
            hits.append((Loaded(path, found, image, asker), condition))
            if condition in ("", AFTER_LDCONFIG):
                break
        return hits

    def consult(self, path: bytes) -> Resolved | None:
        found = self.images.find(path)
        if not found.mode:
            return None
        self.consulted[path] = found
        return found

    def is_usable(self, path: bytes) -> bool:
        """A relative path depends on the working directory of the run, which no closure can know."""
        return path.startswith(b"/") and len(path) < self.path_limit

    def step(self, asker: Loaded, size: int = 0) -> None:
        """Counts work on `size` bytes, so that a hostile file cannot multiply its names by its paths without bound."""
        self._steps += 1 + size // 64
        if self._steps > MAX_STEPS:
            raise BadInput(f"{show(asker.found.real)}: finding its libraries takes more than {MAX_STEPS} steps")
