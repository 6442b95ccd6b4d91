"""Other kernels, under software emulation and with no network, with busybox, Python and this checkout inside."""

import compileall
import importlib.util
import lzma
import py_compile
import re
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from tests.support import conda
from tests.support.apt import CHECKOUT, Apt, MaterialError, once, run
from tests.support.material import debian_root, digest
from tests.support.wheels import THIS_PYTHON


class Kernel(NamedTuple):
    suite: str
    arch: str
    packages: tuple[str, ...]  # Patterns. Of each, the newest match is taken.
    options: str = ""


KERNELS = {
    "5.10-amd64": Kernel("bullseye", "amd64", (r"linux-image-5\.10\.[\d.-]+-cloud-amd64",)),
    "6.1-amd64": Kernel("bookworm", "amd64", (r"linux-image-6\.1\.[\d.-]+-cloud-amd64",)),
    "6.1-amd64-no-landlock": Kernel("bookworm", "amd64", (r"linux-image-6\.1\.[\d.-]+-cloud-amd64",), "lsm=yama"),
    "6.1-arm64": Kernel("bookworm", "arm64", (r"linux-image-6\.1\.[\d.-]+-cloud-arm64",)),
    "6.12-amd64": Kernel("bookworm-security", "amd64", (r"linux-image-6\.12\.\d+\+deb12-cloud-amd64",)),
    "6.12-arm64": Kernel("bookworm-security", "arm64", (r"linux-image-6\.12\.\d+\+deb12-cloud-arm64",)),
    "7.3-amd64": Kernel(
        "trixie-backports",
        "amd64",
        (r"linux-binary-unsigned-7\.3\.\d+\+deb13-cloud-amd64", r"linux-modules-7\.3\.\d+\+deb13-cloud-amd64"),
    ),
    "7.3-arm64": Kernel(
        "trixie-backports",
        "arm64",
        (r"linux-binary-unsigned-7\.3\.\d+\+deb13-cloud-arm64", r"linux-modules-7\.3\.\d+\+deb13-cloud-arm64"),
    ),
}
MACHINES = {
    "amd64": ("qemu-system-x86_64", "ttyS0"),
    "arm64": ("qemu-system-aarch64 -M virt -cpu cortex-a72", "ttyAMA0"),
}
USERLAND = ("busybox", "libc6")
PYTHON = f"python{THIS_PYTHON}"  # The same as ours, which can then compile its modules.
PYTHON_FILES = (
    *(f"bin/{PYTHON}", f"lib/{PYTHON}", "lib/libgcc_s.so.1", "lib/libz.so.1", "lib/libexpat.so.1", "lib/libffi.so.8"),
    *("lib/libbz2.so.1.0", "lib/liblzma.so.5", "lib/libsqlite3.so.0"),
)
UNUSED = (
    *("share", "gconv", "test", "pydoc_data", "unittest", "xmlrpc", "wsgiref", "curses", "idlelib", "ensurepip"),
    *("_codecs_*", "_test*", "_ssl*", "_hashlib*", "cp[0-9]*.py", "mac_*.py", "iso*.py", "libmvec*", "turtle*"),
    *("tkinter", "_ctypes_test*", "site-packages", "config-*", "__pycache__"),
)
SITE = f"usr/lib/{PYTHON}/site-packages"

# pivot_root refuses to move the initramfs itself, so a bind mount of it becomes the root.
INIT = """#!/bin/busybox sh
export PATH=/usr/bin:/bin HOME=/tmp
if [ $# = 0 ]; then
    busybox mount --bind / /mnt && cd /mnt && busybox mount --move . / && exec busybox chroot . /init moved
    exit
fi
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t securityfs security /sys/kernel/security
mount -t devtmpfs dev /dev; mkdir /dev/pts /dev/shm; mount -t devpts -o ptmxmode=666 pts /dev/pts
mount -t tmpfs shm /dev/shm; mount -t tmpfs tmp /tmp; ln -s /proc/self/fd /dev/fd
ip link set lo up; insmod /overlay.ko; stty -opost
cd /tmp
timeout -s KILL "$TIME_LIMIT" sh /script </dev/null >/output 2>&1
status=$?
echo "<output>"; cat /output; echo "</output status=$status>"
stty -opost  # Returns when the serial line has drained.
poweroff -f
"""
ETC = {
    "passwd": "root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n",
    "group": "root:x:0:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost\n",
}


class Booted(NamedTuple):
    output: str  # The script's standard output and standard error.
    status: int


def boot(kernel, script, files=None, *, libraries=(), options="", timeout=120) -> Booted:
    """Runs a shell script as root in /tmp, on one of KERNELS.

    `files` maps paths in the guest (outside /tmp) to text, bytes, or the Path of a file or tree. `libraries` names
    pure Python packages to take along, besides pyelftools. `options` adds to the kernel's command line.
    """
    chosen = KERNELS[kernel]
    machine, console = MACHINES[chosen.arch]
    image = kernel_files(chosen)
    with tempfile.TemporaryDirectory() as scratch:
        tree, initrd = Path(scratch, "tree"), Path(scratch, "initrd")
        _place(tree, {"/init": INIT, "/script": script, "/overlay.ko": image / "overlay.ko", **(files or {})})
        _place(tree, {f"{SITE}/{package.name}": package for package in _python_packages(libraries)})
        tree.chmod(0o755)
        shutil.copyfile(_userland(chosen.arch), initrd)
        _pack(tree, initrd)
        command_line = f"console={console} loglevel=1 panic=-1 mitigations=off cryptomgr.notests TIME_LIMIT={timeout}"
        console_text = run(
            *machine.split(),
            *("-accel", "tcg", "-m", "768", "-nic", "none", "-nodefaults", "-display", "none", "-serial", "stdio"),
            *("-no-reboot", "-kernel", image / "vmlinuz", "-initrd", initrd),
            *("-append", f"{command_line} {chosen.options} {options}"),
            stdin=subprocess.DEVNULL,
            timeout=timeout + 120,
        )
    if not (found := re.search(r"<output>\n(.*)</output status=(\d+)>", console_text, re.DOTALL)):
        raise MaterialError(f"{kernel} did not run the script:\n{console_text[-3000:]}")
    return Booted(found[1], int(found[2]))


def kernel_files(kernel):
    """The directory with its vmlinuz and overlay.ko."""

    def fetch(folder):
        apt = Apt(kernel.suite, kernel.arch)
        names = apt.query("pkgnames", "linux-").split()
        with tempfile.TemporaryDirectory() as scratch:
            for deb in apt.download([_newest(names, pattern) for pattern in kernel.packages], scratch, depends=False):
                run("dpkg-deb", "--extract", deb, scratch)
            shutil.copy(next(Path(scratch).rglob("vmlinuz*")), folder / "vmlinuz")
            module = next(Path(scratch).rglob("overlay.ko*"))
            unpack = lzma.decompress if module.suffix == ".xz" else bytes
            (folder / "overlay.ko").write_bytes(unpack(module.read_bytes()))

    return once(f"kernels/{kernel.suite}-{kernel.arch}-{digest(kernel.packages)}", fetch)


def _newest(names, pattern):
    if not (matches := [name for name in names if re.fullmatch(pattern, name)]):
        raise MaterialError(f"the mirror has no package like {pattern}")
    return max(matches, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])


def _userland(arch):
    def make(folder):
        tree = folder / "tree"
        packages = debian_root(USERLAND, arch, depends=False)
        shutil.copytree(packages, tree, symlinks=True, ignore=shutil.ignore_patterns(*UNUSED))
        for name in ("proc", "sys", "dev", "tmp", "mnt", "run", "root", "home", "var/tmp", "usr/bin"):
            (tree / name).mkdir(parents=True, exist_ok=True)
        for name in PYTHON_FILES:
            source, target = conda.python(THIS_PYTHON, arch) / name, tree / "usr" / name
            if source.is_dir():
                shutil.copytree(source, target, ignore=shutil.ignore_patterns(*UNUSED))
            else:
                shutil.copy(source, target)
        (tree / "usr/bin/python3").symlink_to(PYTHON)
        (tree / "usr/bin/env").symlink_to("/bin/busybox")
        for name, text in ETC.items():
            (tree / "etc" / name).write_text(text)
        unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
        compileall.compile_dir(tree / "usr/lib" / PYTHON, quiet=2, invalidation_mode=unchecked)
        _pack(tree, folder / "cpio")
        shutil.rmtree(tree)

    return once(f"guests/{arch}-{digest(USERLAND, PYTHON_FILES, UNUSED, ETC)}", make) / "cpio"


def _python_packages(libraries):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    ours = [CHECKOUT / name for name in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
    for package in ours:
        compileall.compile_dir(package, quiet=2)  # Emulated, compiling takes longer than booting.
    return [*ours, *(Path(importlib.util.find_spec(name).origin).parent for name in ("elftools", *libraries))]


def _place(tree, files):
    for path, content in files.items():
        target = tree / str(path).lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, Path):
            target.write_bytes(content.encode() if isinstance(content, str) else content)
            target.chmod(0o755)
        elif content.is_dir():
            shutil.copytree(content, target, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(content, target)


def _pack(tree, archive):
    """Appends an archive: the kernel unpacks one after the other."""
    run("sh", "-c", 'find . -print0 | cpio --quiet -0 -o -H newc -R 0:0 >> "$0"', archive, cwd=tree)
