"""Where glibc's loader looks for a library."""

from collections.abc import Iterable, Iterator
from io import BufferedReader

from policy_svc.elf.image import Images, Target
from policy_svc.elf.machines import Build, machine_of
from policy_svc.elf.search import AFTER_LDCONFIG, Candidate, Loaded, Search

_CacheIndex = dict[bytes, list[tuple[int, bool, bytes]]]


class GlibcSearch(Search):
    is_glibc = True

    def __init__(self, images: Images, target: Target, library_path: bytes, build: Build) -> None:
        super().__init__(images, target, library_path)
        self._build = build
        self._machine = machine_of(target)
        self._subfolders: dict[bytes, list[Candidate]] = {}
        self._configured: list[bytes] | None = None

    def candidates(self, name: bytes, asker: Loaded) -> Iterator[Candidate]:
        if b"/" in name or b"$" in name:
            for path, condition in self._expand(name, asker):
                yield from [(path, condition)] if b"/" in path else self._search(path, asker, condition)
        else:
            yield from self._search(name, asker, "")

    def _search(self, name: bytes, asker: Loaded, condition: str) -> Iterator[Candidate]:
        def within(folders: Iterable[Candidate]) -> Iterator[Candidate]:
            for folder, outer in folders:
                self.step(asker)
                for subfolder, inner in self._existing(folder):
                    yield subfolder + b"/" + name, condition or outer or inner

        lineage = list(asker.lineage())
        self.step(asker, 8 * len(lineage))
        if asker.image.runpath is None:  # RPATH is inherited, but one's own RUNPATH switches all of it off.
            for member in lineage:
                yield from within(self._folders(member.image.rpath, member))
        yield from within(self._folders(self.library_path.replace(b";", b":"), lineage[-1]))
        yield from within(self._folders(asker.image.runpath, asker))
        barred = tuple(folder + b"/" for folder in self._build.folders) if asker.image.no_default_paths else ()
        for path, inner in self._cached(name, asker):
            if not path.startswith(barred):
                yield path, condition or inner
        if not barred:
            yield from within((folder, "") for folder in self._build.folders)
            # The loader never reads ld.so.conf. Coming last, it cannot displace what the loader would take today.
            yield from within((folder, AFTER_LDCONFIG) for folder in self._configured_folders())

    def _folders(self, path: bytes | None, owner: Loaded) -> Iterator[Candidate]:
        for folder in path.split(b":") if path else ():
            yield from self._expand(folder, owner)

    def _expand(self, text: bytes, owner: Loaded) -> Iterator[Candidate]:
        self.step(owner, len(text) + text.count(b"$") * max(len(owner.origin), 256))
        if b"$" not in text:
            yield text, ""
            return
        values = {b"ORIGIN": owner.origin, b"LIB": self._build.lib}
        plain = _substitute(text, values)
        if _substitute(text, {**values, b"PLATFORM": b""}) == plain:
            yield plain, ""
            return
        for platform in self._machine.platforms:
            yield _substitute(text, {**values, b"PLATFORM": platform}), f"if $PLATFORM is {platform.decode()}"

    def _existing(self, folder: bytes) -> list[Candidate]:
        """The folder's subfolders for particular processors, and then itself."""
        if folder not in self._subfolders:
            below: list[bytes] = []
            exists = self.is_usable(folder) and self.images.is_directory(folder)
            if exists and self._build.legacy_hwcaps:
                below = [b""]
                for level in self._machine.legacy_hwcaps:  # Each level may be left out, but their order is fixed.
                    deeper = (above + b"/" + name for above in below for name in level)
                    below += [path for path in deeper if self.images.is_directory(folder + path)]
                below = below[:0:-1]
            if exists and self.images.is_directory(folder + b"/glibc-hwcaps"):
                below = [b"/glibc-hwcaps/" + name for name in self._machine.hwcaps] + below
            variants = [(folder + path, f"if the processor suits {path[1:].decode()}") for path in below]
            self._subfolders[folder] = [*variants, (folder, "")] if exists else []
        return self._subfolders[folder]

    def _cached(self, name: bytes, asker: Loaded) -> Iterator[Candidate]:
        if not (found := self.consult(self._build.cache)):
            return
        little_endian = self.target[2]

        def read(file: BufferedReader) -> _CacheIndex:
            from policy_svc.elf.ldconfig import read_cache

            return read_cache(file, little_endian)

        index: _CacheIndex = self.images.derived(f"ld.so.cache {little_endian}", found, read)
        for flags, for_some_processors, path in index.get(name, ()):
            self.step(asker)
            if flags in self._machine.cache_flags or not self._machine.cache_flags:
                yield path, "if the processor suits this variant" if for_some_processors else ""
                if not for_some_processors and self._machine.cache_flags:
                    return  # The loader takes one answer from the cache, also if that file is gone.

    def _configured_folders(self) -> list[bytes]:
        if self._configured is None:
            from policy_svc.elf.ldconfig import configured_folders

            self._configured = configured_folders(self.images.fs, self._build.cache.removesuffix(b"cache") + b"conf")
        return self._configured


def _substitute(text: bytes, values: dict[bytes, bytes]) -> bytes:
    first, *rest = text.split(b"$")
    return first + b"".join(_token(part, values) for part in rest)


def _token(part: bytes, values: dict[bytes, bytes]) -> bytes:
    """What "$" + part becomes. `$LIB64` and any unknown token stay as they are."""
    for token, value in values.items():
        for spelling in (token, b"{" + token + b"}"):
            after = part[len(spelling) : len(spelling) + 1]
            if part.startswith(spelling) and (spelling != token or not (after.isalnum() or after == b"_")):
                return value + part[len(spelling) :]
    return b"$" + part
