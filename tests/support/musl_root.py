"""A root shaped like Alpine: a dynamic busybox on musl, zlib, and an apk database that describes them."""

import base64
import hashlib
import os
import platform
import re
import shutil
import tempfile
from pathlib import Path

from tests.support.apt import once, run
from tests.support.material import debian_source, digest

ARCH = platform.machine()
LOADER = f"lib/ld-musl-{ARCH}.so.1"
BUSYBOX_OPTIONS = """
    BUSYBOX LFS LONG_OPTS SHOW_USAGE SH_IS_ASH ASH ASH_ECHO ASH_PRINTF ASH_TEST ASH_CMDCMD ASH_GETOPTS ASH_ALIAS
    ASH_BASH_COMPAT ASH_INTERNAL_GLOB FEATURE_SH_MATH FEATURE_SH_MATH_64 AWK BASENAME CAT CHMOD CMP CP CUT DATE DD DIFF
    DIRNAME ECHO FEATURE_FANCY_ECHO EGREP ENV EXPR FALSE FGREP FIND FEATURE_FIND_TYPE FEATURE_FIND_EXEC GREP GUNZIP GZIP
    HEAD FEATURE_FANCY_HEAD HOSTNAME ID INSTALL KILL LN LS FEATURE_LS_SORTFILES MKDIR MKFIFO MKTEMP MV OD PRINTF PWD
    READLINK REALPATH RM RMDIR SED SEQ SHA256SUM SLEEP SORT STAT FEATURE_STAT_FORMAT TAIL TAR FEATURE_TAR_CREATE
    FEATURE_TAR_GNU_EXTENSIONS FEATURE_TAR_AUTODETECT FEATURE_SEAMLESS_GZ TEE TEST TEST1 TOUCH TR TRUE UNAME UNIQ WC
    WHICH XARGS FEATURE_INSTALLER
"""
BASE_LAYOUT = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/sbin/nologin\n",
    "etc/group": "root:x:0:root\nnobody:x:65534:\n",
    "etc/motd": "Welcome.\n",
}
EMPTY_DIRECTORIES = ("dev", "home", "opt", "proc", "root", "run", "sys", "tmp", "var/tmp")


def build() -> Path:
    """The root, with the packages musl, busybox, alpine-baselayout, zlib and zlib-dev. Shared: copy to change it."""
    return once(f"musl/root-{digest(BUSYBOX_OPTIONS, BASE_LAYOUT, EMPTY_DIRECTORIES)}", _assemble)


def _assemble(root):
    libc = f"so:libc.musl-{ARCH}.so.1"
    packages = [
        ("musl", _musl, "", f"{libc}=1"),
        ("busybox", _busybox, libc, "/bin/sh cmd:busybox=1.0-r0 cmd:sh=1.0-r0"),
        ("alpine-baselayout", _base_layout, "/bin/sh", ""),
        ("zlib", _zlib, libc, "so:libz.so.1=1.0"),
        ("zlib-dev", _zlib_dev, "zlib=1.0-r0", "pc:zlib=1.0"),
    ]
    records = []
    for name, install, depends, provides in packages:
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(scratch, "tree")
            tree.mkdir()
            install(tree)
            fields = {"C": _checksum(name.encode()), "P": name, "V": "1.0-r0", "A": ARCH, "D": depends, "p": provides}
            records.append([*(f"{key}:{value}" for key, value in fields.items() if value), *_file_lines(tree)])
            shutil.copytree(tree, root, symlinks=True, dirs_exist_ok=True)
    _write(root / "lib/apk/db/installed", "".join("\n".join(lines) + "\n\n" for lines in records))
    _write(root / "etc/apk/world", "alpine-baselayout\nbusybox\nzlib-dev\n")
    # As on Alpine, a trigger makes the applets' links, so no package owns them.
    for link in run(_built_busybox(), "--list-full").split():
        if not os.path.lexists(path := root / link):
            _link(path, "/bin/busybox")


def _musl(tree):
    _copy(Path("/", LOADER), tree / LOADER)
    _link(tree / f"lib/libc.musl-{ARCH}.so.1", Path(LOADER).name)


def _busybox(tree):
    _copy(_built_busybox(), tree / "bin/busybox")
    _link(tree / "bin/sh", "/bin/busybox")


def _base_layout(tree):
    for name in EMPTY_DIRECTORIES:
        (tree / name).mkdir(parents=True)
    for name, text in BASE_LAYOUT.items():
        _write(tree / name, text)


def _zlib(tree):
    source = debian_source("zlib")
    library = tree / f"usr/lib/libz.so.{_zlib_version()}"
    library.parent.mkdir(parents=True)
    run("musl-gcc", "-shared", "-fPIC", "-DHAVE_UNISTD_H", "-Wl,-soname,libz.so.1", "-o", library, *source.glob("*.c"))
    _link(tree / "usr/lib/libz.so.1", library.name)


def _zlib_dev(tree):
    for header in ("zlib.h", "zconf.h"):
        _copy(debian_source("zlib") / header, tree / "usr/include" / header)
    _link(tree / "usr/lib/libz.so", f"libz.so.{_zlib_version()}")


def _zlib_version():
    return re.search(r'#define ZLIB_VERSION "(.*)"', (debian_source("zlib") / "zlib.h").read_text("latin-1"))[1]


def _built_busybox():
    def make(folder):
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(shutil.copytree(debian_source("busybox"), Path(scratch, "busybox"), symlinks=True))
            run("make", "allnoconfig", "HOSTCFLAGS=-O0", cwd=source)
            wanted = "|".join(BUSYBOX_OPTIONS.split())
            config = source / ".config"
            config.write_text(re.sub(f"# (CONFIG_(?:{wanted})) is not set", r"\1=y", config.read_text()))
            kernel_headers = f"EXTRA_CFLAGS=-idirafter /usr/include -idirafter /usr/include/{ARCH}-linux-gnu"
            make = ("make", f"-j{os.cpu_count()}", "CC=musl-gcc", "HOSTCFLAGS=-O0", kernel_headers)
            run(*make, "busybox", cwd=source, input="\n" * 1000)
            shutil.copy(source / "busybox", folder)

    return once(f"musl/busybox-{digest(BUSYBOX_OPTIONS)}", make) / "busybox"


def _file_lines(tree):
    for folder in sorted(path for path in tree.rglob("*") if not path.is_symlink() and path.is_dir()):
        yield f"F:{folder.relative_to(tree)}"
        for path in sorted(path for path in folder.iterdir() if path.is_symlink() or path.is_file()):
            yield f"R:{path.name}"
            yield f"Z:{_checksum(os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes())}"


def _checksum(data):
    return "Q1" + base64.b64encode(hashlib.sha1(data).digest()).decode()


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _copy(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, path)


def _link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
