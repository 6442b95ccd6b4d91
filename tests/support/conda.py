"""Programs that Debian lacks, from conda-forge."""

import shutil
from pathlib import Path

import pytest

from tests.support.apt import CACHE, once, run


def program(name) -> Path:
    """The program of the package with the same name. It must not depend on where it was installed."""

    def fetch(folder):
        if not shutil.which("micromamba"):
            pytest.skip(f"{name} comes from conda-forge, which takes micromamba")
        places = ("--root-prefix", CACHE / "conda/root", "--prefix", folder / "env")
        run("micromamba", "create", "--yes", "--quiet", *places, "--override-channels", "-c", "conda-forge", name)

    return once(f"conda/{name}", fetch) / "env/bin" / name
