"""Programs that Debian lacks, from conda-forge."""

import shutil
from pathlib import Path

from tests.support.apt import CACHE, MaterialError, once, run


def program(name) -> Path:
    """The program of the package with the same name. It must not depend on where it was installed."""

    def fetch(folder):
        if not shutil.which("micromamba"):
            raise MaterialError(f"{name} comes from conda-forge: install micromamba (https://mamba.readthedocs.io)")
        places = ("--root-prefix", CACHE / "conda/root", "--prefix", folder / "env")
        run("micromamba", "create", "--yes", "--quiet", *places, "--override-channels", "-c", "conda-forge", name)

    return once(f"conda/{name}", fetch) / "env/bin" / name
