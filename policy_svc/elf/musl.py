"""Where musl's loader looks for a library."""

from collections.abc import Iterator

from policy_svc.elf.image import Images, Target
from policy_svc.elf.search import Candidate, Loaded, Search

_DEFAULT_PATH = b"/lib:/usr/local/lib:/usr/lib"
_BUILT_IN = (b"libc.", b"libpthread.", b"librt.", b"libm.", b"libdl.", b"libutil.", b"libxnet.")
_MAX_PATH_FILE = 1 << 20


class MuslSearch(Search):
    path_limit = 512

    def __init__(self, images: Images, target: Target, library_path: bytes, loader: bytes, arch: bytes) -> None:
        super().__init__(images, target, library_path)
        # The file is beside the loader's directory: /opt/lib/ld-musl-x86_64.so.1 reads /opt/etc/ld-musl-x86_64.path.
        self._path_file = loader.rsplit(b"/", 2)[0] + b"/etc/ld-musl-" + arch + b".path"
        self._system_path: bytes | None = None

    def is_built_in(self, name: bytes) -> bool:
        return name.startswith(_BUILT_IN)

    def candidates(self, name: bytes, asker: Loaded) -> Iterator[Candidate]:
        if b"/" in name:
            yield name, ""
            return
        for path in self._paths(asker):
            yield from ((folder + b"/" + name, "") for folder in path.replace(b"\n", b":").split(b":") if folder)

    def _paths(self, asker: Loaded) -> Iterator[bytes]:
        yield self.library_path
        for member in asker.lineage():  # Unlike in glibc, RUNPATH is inherited too.
            path = (member.image.runpath or member.image.rpath or b"").replace(b"${ORIGIN}", b"$ORIGIN")
            self.step(asker, len(path) + path.count(b"$") * len(member.origin))
            if path.count(b"$") == path.count(b"$ORIGIN"):  # Any other token voids the whole list.
                yield path.replace(b"$ORIGIN", member.origin)
        if self._system_path is None:
            found = self.consult(self._path_file)
            text = self.images.fs.read(found.real, _MAX_PATH_FILE) if found else _DEFAULT_PATH
            self._system_path = text.partition(b"\0")[0]
        self.step(asker, len(self._system_path))
        yield self._system_path
