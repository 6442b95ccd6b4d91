"""The runtime closure of programs: all that the kernel and the loader open to start them."""

import contextlib
import stat
from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cagework_core.errors import BadInput
from cagework_core.rootfs import Resolved, RootFS
from cagework_core.text import show
from policy_svc.elf.glibc import GlibcSearch
from policy_svc.elf.image import Image, Images, Target
from policy_svc.elf.machines import Build, machine_of, read_build, usual_folders
from policy_svc.elf.musl import MuslSearch
from policy_svc.elf.search import Loaded, Search

DEFAULT_PATH = b"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
MAX_SCRIPT_DEPTH = 8


class File(NamedTuple):
    path: bytes  # Free of symlinks.
    why: str


class Missing(NamedTuple):
    name: bytes
    needed_by: bytes

    def __str__(self) -> str:
        hint = " The script has Windows line ends." if self.name.endswith(b"\r") else ""
        return f"{show(self.name)}: not found, but needed by {show(self.needed_by)}.{hint}"


class Closure(NamedTuple):
    files: tuple[File, ...]
    links: tuple[bytes, ...]  # The symlinks on the way to them. One to a directory must not be granted.
    missing: tuple[Missing, ...]
    opaque: tuple[bytes, ...]  # Programs that are neither ELF files nor scripts. They are among the files.


def closure(fs: RootFS, programs: Iterable[bytes], env: Mapping[bytes, bytes] | None = None) -> Closure:
    """Each program is a path in the root. `env` is what they will run with: PATH and LD_LIBRARY_PATH count."""
    return _closure(Images(fs), programs, env)


def loaded_by(images: Images, programs: Iterable[bytes]) -> set[bytes]:
    """The files in the closures of those programs that have one."""
    files: set[bytes] = set()
    for program in programs:
        with contextlib.suppress(BadInput):
            files.update(file.path for file in _closure(images, [program], None).files)
    return files


def _closure(images: Images, programs: Iterable[bytes], env: Mapping[bytes, bytes] | None) -> Closure:
    walk = _Walk(images)
    for program in programs:
        walk.program(walk.images.find(program), "the program", {b"PATH": DEFAULT_PATH, **(env or {})})
    files = tuple(File(*item) for item in walk.files.items())
    return Closure(files, tuple(walk.links), tuple(walk.missing), tuple(walk.opaque))


def which(fs: RootFS, name: bytes, path: bytes = DEFAULT_PATH) -> bytes | None:
    """Where execvp finds a command in the root."""
    for candidate in [name] if b"/" in name else [folder + b"/" + name for folder in path.split(b":")]:
        if candidate.startswith(b"/") and stat.S_ISREG(mode := fs.resolve(candidate).mode) and mode & 0o111:
            return candidate
    return None


class _Walk:
    def __init__(self, images: Images) -> None:
        self.images = images
        self.files: dict[bytes, str] = {}
        self.links: dict[bytes, None] = {}
        self.missing: dict[Missing, None] = {}
        self.opaque: dict[bytes, None] = {}

    def add(self, found: Resolved, why: str) -> None:
        self.files.setdefault(found.real, why)
        self.links.update(dict.fromkeys(found.links))

    def program(self, found: Resolved, why: str, env: Mapping[bytes, bytes], depth: int = 0) -> None:
        image = self._image(found)
        self.add(found, why)
        if image.shebang:
            self._script(found.real, image.shebang, env, depth)
        elif not image.target:
            self.opaque[found.real] = None
        elif image.interpreter or image.needed:
            self._dynamic(Loaded(found.real, found, image), image.target, env.get(b"LD_LIBRARY_PATH", b""))

    def _image(self, found: Resolved) -> Image:
        image = self.images.image(found)
        if image.fault:
            raise BadInput(f"{show(found.real)}: {image.fault}")
        return image

    def _require(self, path: bytes, needed_by: bytes) -> Resolved | None:
        if path.startswith(b"/") and (found := self.images.find(path)).mode:
            return found
        self.missing[Missing(path, needed_by)] = None
        return None

    def _script(self, script: bytes, start: bytes, env: Mapping[bytes, bytes], depth: int) -> None:
        from policy_svc.elf import shebang

        try:
            if depth == MAX_SCRIPT_DEPTH:
                raise BadInput("its #! line leads from script to script without end")
            interpreter, argument = shebang.parse(start)
            command, inner = shebang.env_command(argument, env) if interpreter.endswith(b"/env") else (b"", env)
        except BadInput as error:
            raise BadInput(f"{show(script)}: {error}") from None
        why = f"the interpreter of {show(script)}"
        if found := self._require(interpreter, script):
            self.program(found, why, env, depth + 1)
        if command and (path := which(self.images.fs, command, inner[b"PATH"])):
            self.program(self.images.find(path), why, inner, depth + 1)
        elif command:
            self.missing[Missing(command, script)] = None

    def _dynamic(self, program: Loaded, target: Target, library_path: bytes) -> None:
        path = program.image.interpreter or self._usual_loader(program.image, target)
        build, names = Build(), {path, program.image.soname}
        if path and (loader := self._require(path, program.path)):
            image = self._image(loader)
            if image.target != target:
                raise BadInput(f"{show(loader.real)}: not an ELF loader for the machine of {show(program.path)}")
            self.add(loader, f"the loader of {show(program.path)}")
            build = Build(*self.images.derived("loader", loader, read_build))
            names.add(image.soname)
        search: Search
        if arch := build.musl_arch or path.rpartition(b"/")[2].partition(b"ld-musl-")[2].partition(b".")[0]:
            search, names = MuslSearch(self.images, target, library_path, path, arch), {path}
        else:
            build = build if build.folders else build._replace(folders=usual_folders(target))
            search = GlibcSearch(self.images, target, library_path, build)
        _Process(self, search, names).load(program)
        for found in search.consulted.values():
            self.add(found, f"read by {show(path)}")

    def _usual_loader(self, library: Image, target: Target) -> bytes:
        loaders = machine_of(target).loaders
        if any(name == b"libc.so" or name.startswith(b"libc.musl-") for name in library.needed):
            loaders = loaders[::-1]
        return next((path for path in loaders if self.images.find(path).mode), b"")


class _Process:
    """Loads breadth first, as both loaders do. The order matters: a name that is loaded is not searched for again."""

    def __init__(self, walk: _Walk, search: Search, names: set[bytes]) -> None:
        self._walk, self._search = walk, search
        self._certain_names = names
        self._possible_names: set[bytes] = set()  # Loaded on some processors, or in some runs.
        self._seen: set[tuple[bytes, bool, bool]] = set()
        self._queue: deque[Loaded] = deque()

    def load(self, program: Loaded) -> None:
        self._queue.append(program)
        later: deque[tuple[Loaded, tuple[bytes, ...], bool]] = deque()
        later += ((program, (name,), False) for name in program.image.auditors if self._search.is_glibc)
        while self._queue or later:
            if not self._queue:  # dlopen comes after all that is loaded at the start.
                self._request(*later.popleft(), at_start=False)
                continue
            asker = self._queue.popleft()
            for name in asker.image.needed:
                self._request(asker, (name,), True, at_start=True)
            for name, required in asker.image.filters if self._search.is_glibc else ():
                self._request(asker, (name,), required, at_start=True)
            later += ((asker, *request) for request in asker.image.dlopens)

    def _request(self, asker: Loaded, names: tuple[bytes, ...], required: bool, at_start: bool) -> None:
        """Loads the first of the names that can be found."""
        optional = asker.optional or not required
        for name in names:
            self._search.step(asker)
            if name in self._certain_names or self._search.is_built_in(name):
                return
            hits = self._search.find(name, asker)
            certain = asker.certain and at_start
            if hits and b"$" not in name:  # With a token, one name means another file for each asker.
                (self._certain_names if certain else self._possible_names).add(name)
            for library, condition in hits:
                library.certain, library.optional = certain and len(hits) == 1 and not condition, optional
                why = f"{'needed by' if at_start else 'may be opened by'} {show(asker.found.real)}"
                self._admit(library, f"{why}, {condition}" if condition else why)
            if hits or name in self._possible_names:
                return
        if not optional:
            self._walk.missing[Missing(names[0], asker.found.real)] = None

    def _admit(self, library: Loaded, why: str) -> None:
        self._walk.add(library.found, why)
        real = library.found.real
        if (real, True, False) in self._seen or (real, library.certain, library.optional) in self._seen:
            return
        self._seen.add((real, library.certain, library.optional))
        self._queue.append(library)
        if self._search.is_glibc:
            (self._certain_names if library.certain else self._possible_names).add(library.image.soname)
