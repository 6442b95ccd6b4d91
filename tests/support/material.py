"""Real sources and packages from Debian, fetched on first use. The results are shared: copy before changing one."""

import hashlib
import tempfile
from pathlib import Path

from tests.support.apt import Apt, once, run

SUITE = "bookworm"


def debian_source(name, suite=SUITE) -> Path:
    """The unpacked source package, with Debian's patches applied."""

    def fetch(folder):
        Apt(suite, "source").get("source", "--only-source", "--download-only", name, cwd=folder)
        run("dpkg-source", "--no-copy", "--extract", *folder.glob("*.dsc"), folder / name)

    return once(f"sources/{suite}-{name}", fetch) / name


def debian_root(packages, arch="amd64", suite=SUITE, depends=True) -> Path:
    """The packages, and unless told otherwise all that they depend on, unpacked with no script run."""
    packages = sorted(packages)

    def fetch(root):
        with tempfile.TemporaryDirectory() as downloads:
            for deb in Apt(suite, arch).download(packages, downloads, depends):
                run("dpkg-deb", "--extract", deb, root)

    return once(f"roots/{suite}-{arch}-{packages[0]}-{digest(packages, depends)}", fetch)


def mmdebstrap(target):
    """A real clean root with build-essential, from the mirrors of the system's own sources."""
    lists = [Path("/etc/apt", name) for name in ("sources.list", "sources.list.d/debian.sources")]
    run("mmdebstrap", "--quiet", "--variant=buildd", SUITE, target, *filter(Path.exists, lists))


def digest(*ingredients) -> str:
    """For the name of a cached directory, so that a changed recipe makes a new one."""
    return hashlib.sha256(repr(ingredients).encode()).hexdigest()[:10]
