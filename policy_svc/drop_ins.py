"""Directories where packages leave an entry each, and a tool reads them all and stops at one that it may not read.

Granting them would widen the closure, and denying them would make a build need every package on the host. So there
alone an undeclared entry is absent, as it is in a fresh installation.
"""

import contextlib
import os
import stat
from collections.abc import Container, Iterator

from cagework_core.errors import BadInput
from cagework_core.paths import is_covered, join
from cagework_core.rootfs import RootFS

_DIRECTORIES = (
    b"/usr/share/aclocal",  # aclocal, and so autoreconf and debhelper.
    b"/etc/ld.so.conf.d",  # dpkg-shlibdeps.
)
# setuptools and pip read the metadata of every installed module. The modules themselves stay present and forbidden.
_METADATA = (b".egg-info", b".dist-info")


def undeclared_drop_ins(fs: RootFS, granted: Container[bytes], used: Container[bytes] = ()) -> Iterator[bytes]:
    """Python's count only if the interpreter is granted, or a survey saw it `used`."""
    for directory in _DIRECTORIES:
        with contextlib.suppress(BadInput):  # They stay present and forbidden, like all else.
            for path in _entries(fs, directory):
                if stat.S_ISREG((found := fs.resolve(path)).mode) and not is_covered(found.real, granted):
                    yield path
    with contextlib.suppress(BadInput):
        python = fs.resolve(b"/usr/bin/python3").real
        if python in used or is_covered(python, granted):
            yield from _python_metadata(fs, python, granted)


def _python_metadata(fs: RootFS, python: bytes, granted: Container[bytes]) -> Iterator[bytes]:
    for directory in (b"/usr/lib/python3", b"/usr/local/lib/" + os.path.basename(python)):
        for path in _entries(fs, directory + b"/dist-packages"):
            if path.endswith(_METADATA):
                found = fs.resolve(path)
                inside = _entries(fs, found.real) if stat.S_ISDIR(found.mode) else ()
                if not is_covered(found.real, granted) and not any(file in granted for file in inside):
                    yield path


def _entries(fs: RootFS, directory: bytes) -> list[bytes]:
    real = fs.resolve(directory).real
    return [join(real, name) for name in fs.listdir(real)]
