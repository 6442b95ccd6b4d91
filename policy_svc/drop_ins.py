"""Directories where packages leave a file each, and a tool reads them all and stops at one that it may not read.

Granting them would widen the closure, and denying them would make a build need every package on the host. So there
alone an undeclared file is absent, as it is in a fresh installation.
"""

import stat
from collections.abc import Container, Iterator

from cagework_core.errors import BadInput
from cagework_core.paths import is_covered, join
from cagework_core.rootfs import RootFS

_DIRECTORIES = (
    b"/usr/share/aclocal",  # aclocal, and so autoreconf and debhelper.
    b"/etc/ld.so.conf.d",  # dpkg-shlibdeps.
)


def undeclared_drop_ins(fs: RootFS, granted: Container[bytes]) -> Iterator[bytes]:
    for directory in _DIRECTORIES:
        try:
            real = fs.resolve(directory).real
            entries = [(path, fs.resolve(path)) for path in (join(real, name) for name in fs.listdir(real))]
        except BadInput:  # They stay present and forbidden, like all else.
            continue
        for path, found in entries:
            if stat.S_ISREG(found.mode) and not is_covered(found.real, granted):
                yield path
