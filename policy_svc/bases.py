"""The bases: what a build of some shape may use without declaring it. Each entry traces to a denial in a real build."""

from typing import NamedTuple

from cagework_core.errors import BadInput
from cagework_core.rootfs import RootFS
from cagework_core.text import show, suggest
from cagework_core.values.policy import Access, Grant


class Base(NamedTuple):
    programs: tuple[str, ...] = ()  # Those that the root has are granted, with all that they load.
    essential: bool = False  # Debian's Essential packages, with what they depend on.
    packages: tuple[str, ...] = ()
    paths: tuple[tuple[bytes, str], ...] = ()


_SHELL = ("/bin/sh", "env")
# What configure, libtool and Automake's rules ran for fribidi, gzip, hello, less, libffi, libgpg-error and pkgconf.
# The compiler and make are dependencies.
_AUTOTOOLS = """
    arch awk basename bash cat chmod cmp cp cut date dd diff dirname echo expr getconf grep gzip hostname install ln ls
    mkdir mktemp mv od rm rmdir sed sleep sort tail touch tr true uname uniq wc
"""
BASES = {
    "none": Base(),
    "shell": Base(_SHELL),
    "autotools": Base((*_SHELL, *_AUTOTOOLS.split())),
    "essential": Base(essential=True),
    "build-essential": Base(
        essential=True,
        packages=("build-essential",),
        paths=((b"/var/lib/dpkg", "dpkg's database, which dpkg-checkbuilddeps and dpkg-shlibdeps read"),),
    ),
}


class Runtime(NamedTuple):
    grants: tuple[Grant, ...] = ()
    links: tuple[bytes, ...] = ()
    notes: tuple[str, ...] = ()


def base_named(name: str) -> Base:
    if name not in BASES:
        raise BadInput(f'unknown base "{show(name)}".{suggest(name[:40], BASES) or " Use " + ", ".join(BASES) + "."}')
    return BASES[name]


def runtime(name: str, fs: RootFS) -> Runtime:
    """The part of a base that is not packages. It is found in the root alone: a dependency cannot widen it."""
    base = BASES[name]
    grants: list[Grant] = []
    links: list[bytes] = []
    for path, why in base.paths:
        if (found := fs.resolve(path)).mode:
            grants.append(Grant(Access.RO, (found.real,), f"base {name}: {why}"))
            links += found.links
    if not base.programs:
        return Runtime(tuple(grants), tuple(links))

    from policy_svc.elf.closure import closure, which

    programs = [place for program in base.programs if (place := which(fs, program.encode()))]
    loaded = closure(fs, programs)
    grants += (Grant(Access.RO, (file.path,), f"base {name}: {file.why}") for file in loaded.files)
    notes = [f"base {name}: {missing}" for missing in loaded.missing]
    if not programs:
        notes.append(f"base {name}: the root has no /bin/sh, so the base grants nothing")
    return Runtime(tuple(grants), (*links, *loaded.links), tuple(notes))
