"""Programs that Debian lacks, from conda-forge."""

import shutil
from pathlib import Path

import pytest

from tests.support.apt import CACHE, once, run

_PLATFORMS = {"amd64": "linux-64", "arm64": "linux-aarch64"}


def program(name) -> Path:
    """The program of the package with the same name. It must not depend on where it was installed."""

    return _environment(name, name) / "bin" / name


def python(version, arch="amd64") -> Path:
    """The prefix of that Python, which works wherever it is copied."""
    return _environment(f"python{version}-{arch}", f"python={version}", "--platform", _PLATFORMS[arch])


def _environment(name, *wanted):
    def fetch(folder):
        if not shutil.which("micromamba"):
            pytest.skip(f"{name} comes from conda-forge, which takes micromamba")
        places = ("--root-prefix", CACHE / "conda/root", "--prefix", folder / "env")
        channel = ("--override-channels", "-c", "conda-forge")
        run("micromamba", "create", "--yes", "--quiet", "--no-pyc", *places, *channel, *wanted)

    return once(f"conda/{name}", fetch) / "env"
