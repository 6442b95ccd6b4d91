"""What differs between machines, and between builds of a loader."""

from io import BufferedReader
from typing import NamedTuple

from policy_svc.elf.image import Target

_MAX_LOADER = 1 << 23


class Machine(NamedTuple):
    triplet: bytes = b""
    loaders: tuple[bytes, ...] = ()  # For a shared library, which names none: glibc's and musl's.
    cache_flags: tuple[int, ...] = ()
    platforms: tuple[bytes, ...] = ()
    hwcaps: tuple[bytes, ...] = ()
    legacy_hwcaps: tuple[tuple[bytes, ...], ...] = ((b"tls",),)


_X86_64_PLATFORMS = (b"haswell", b"xeon_phi", b"x86_64")
_MACHINES = {
    ("x86_64", 64): Machine(
        b"x86_64-linux-gnu",
        (b"/lib64/ld-linux-x86-64.so.2", b"/lib/ld-musl-x86_64.so.1"),
        (0x303,),
        _X86_64_PLATFORMS,
        (b"x86-64-v4", b"x86-64-v3", b"x86-64-v2"),
        ((b"tls",), _X86_64_PLATFORMS, (b"avx512_1",), (b"x86_64",)),
    ),
    ("aarch64", 64): Machine(
        b"aarch64-linux-gnu",
        (b"/lib/ld-linux-aarch64.so.1", b"/lib/ld-musl-aarch64.so.1"),
        (0xA03,),
        (b"aarch64",),
        (),
        ((b"tls",), (b"aarch64",), (b"atomics",)),
    ),
    ("386", 32): Machine(
        b"i386-linux-gnu",
        (b"/lib/ld-linux.so.2", b"/lib/ld-musl-i386.so.1"),
        (0x1, 0x3),
        (b"i686", b"i586"),
        (),
        ((b"tls",), (b"i686", b"i586"), (b"sse2",)),
    ),
}


def machine_of(target: Target) -> Machine:
    return _MACHINES.get(target[:2]) or Machine()


class Build(NamedTuple):
    """The choices compiled into a loader. Distributions differ in all of them."""

    musl_arch: bytes = b""
    folders: tuple[bytes, ...] = ()
    cache: bytes = b"/etc/ld.so.cache"
    legacy_hwcaps: bool = True

    @property
    def lib(self) -> bytes:
        """$LIB: the last part of the first system directory, or on a multiarch system its last two."""
        parts = self.folders[0].split(b"/")
        return b"/".join(parts[-2:]) if b"-linux-" in parts[-1] else parts[-1]


def read_build(file: BufferedReader) -> tuple[object, ...]:
    """No header holds these, but each is a string constant of a shape that nothing else in a loader has."""
    import re

    data = file.read(_MAX_LOADER)
    if musl := re.search(rb"/etc/ld-musl-([\w-]{1,32})\.path\0", data):
        return tuple(Build(musl[1]))
    folders = re.search(rb"(?<![\w./+-])(?:/[\w./+-]{0,255}lib[\w./+-]{0,64}/\0){1,8}", data)
    cache = re.search(rb"(?<=\0)(/[\w./+-]{1,255}/ld\.so\.cache)\0", data)
    return tuple(
        Build(
            folders=tuple(folders[0].split(b"/\0")[:-1]) if folders else (),
            cache=cache[1] if cache else Build().cache,
            legacy_hwcaps=b"Legacy HWCAP" in data or b"glibc-hwcaps" not in data,  # They went in glibc 2.37.
        )
    )


def usual_folders(target: Target) -> tuple[bytes, ...]:
    """For a root that lacks the loader, so that the report of what else it lacks is of use."""
    triplet = machine_of(target).triplet
    names = [*([b"lib/" + triplet] if triplet else []), b"lib%d" % target[1], b"lib"]
    return tuple(prefix + name for name in names for prefix in (b"/", b"/usr/"))
