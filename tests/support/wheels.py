"""This checkout as users get it, and the wheels that let it be built and installed with no index."""

import os
import shutil
import sys
import tomllib
from pathlib import Path

from tests.support.apt import CHECKOUT, once, run
from tests.support.material import digest

PIP = (sys.executable, "-m", "pip")
THIS_PYTHON = "{}.{}".format(*sys.version_info)
LATEST_PYTHON = "3.15"  # What users have. The other tests run on the one that .python-version names.


def wheelhouse(python=THIS_PYTHON) -> Path:
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    needed = [*project["project"]["dependencies"], *project["build-system"]["requires"]]

    def fetch(folder):
        run(*PIP, "download", "--only-binary=:all:", "--python-version", python, "--dest", folder, *needed)

    return once(f"wheels/{python}-{digest(needed)}", fetch)


def offline(python=THIS_PYTHON):
    """An environment in which pip takes packages from the wheelhouse alone."""
    return os.environ | {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheelhouse(python)),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }


def clone_of_work_tree(into) -> Path:
    """A repository with the work tree as its one commit. Nothing generated comes along."""
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (into / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(CHECKOUT / name, into / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for step in (["init"], ["add", "."], ["commit", "--message", "All"]):
        run("git", *author, *step, cwd=into)
    return into
