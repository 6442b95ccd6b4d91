"""What `make demo` shows."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.machine import PACKAGES, PYTHON, booted, make_disk
from tests.support import wheels
from tests.support.apt import CHECKOUT
from tests.support.builds import write
from tests.support.ordinary_user import UID, OrdinaryUser


def test_it_is_impure_with_the_package_named_and_then_hermetic():
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    shown = subprocess.check_output([CHECKOUT / "examples/first-build/demo.sh"], env=env, text=True)
    assert shown.index("\nimpure") < shown.index("\n  zlib1g-dev") < shown.index("\nhermetic")


def test_root_can_run_it_from_a_checkout_in_a_closed_home(outside):
    checkout = wheels.clone_of_work_tree(outside / "checkout")
    shutil.copytree(CHECKOUT / "cagework_core/stubs", checkout / "cagework_core/stubs")
    os.chown(outside, UID, UID)
    outside.chmod(0o750)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(checkout)}
    env.pop("CAGEWORK_DIR", None)
    assert "\nhermetic" in subprocess.check_output([checkout / "examples/first-build/demo.sh"], env=env, text=True)


@pytest.fixture
def without_root(outside):
    """Runs a shell command in a copy of the checkout, as a user whom sudo refuses."""
    user = OrdinaryUser(outside)
    for name in ("tools", "examples/first-build"):
        shutil.copytree(CHECKOUT / name, outside / "src" / name)
    shutil.copy(CHECKOUT / "Makefile", outside / "src")
    python = os.path.realpath(sys.executable)
    write(outside / "src/.venv/bin/cagework", f'#!/bin/sh\nexec {python} -P -m cagework "$@"\n').chmod(0o755)
    write(outside / "bin/sudo", "#!/bin/sh\nexit 1\n").chmod(0o755)
    shell = "import os, sys; os.execl('/bin/sh', 'sh', '-c', sys.argv[1])"
    return lambda command: user.python("-c", shell, command, env={"PATH": f"{outside}/bin:/usr/bin"})


def test_without_root_it_says_why_not_and_shows_the_clean_room(without_root):
    demo = without_root("make --assume-old=.venv/.product demo")
    assert demo.returncode == 0, demo.stderr
    assert demo.stdout.index("no_evidence") < demo.stdout.index("build failed") < demo.stdout.index("build succeeded")


def test_without_root_the_missing_packages_are_named(without_root):
    result = without_root("tools/install-packages dpkg no-such-package")
    assert result.returncode == 1
    assert result.stderr == "Have root install these packages, and try again: no-such-package\n"


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_on_an_older_kernel_it_says_why_not_and_shows_the_clean_room(tmp_path):
    install = f"cd /srv/cagework; {PYTHON} -m venv .venv; .venv/bin/pip install -q .; touch .venv/.product"
    disk = make_disk("bookworm", tmp_path, install, "6.1-amd64", f"{PACKAGES},build-essential,zlib1g-dev")
    with booted(disk, "6.1-amd64") as machine:
        demo = machine.attempt("make -s -C /srv/cagework demo")
        assert demo.status == 0, demo
        assert "hermetic  " not in demo.out
        assert demo.out.index("6.15") < demo.out.index("the build failed") < demo.out.index("the build succeeded")
        assert "zlib.h: No such file" in demo.err
        survey = "/srv/cagework/.venv/bin/cagework survey -- head -c 0 /usr/include/zlib.h"
        assert "zlib1g-dev" in machine.run(survey, "alice")

        machine.run("sysctl kernel.unprivileged_userns_clone=0")
        assert "user namespace" in machine.attempt(survey, "alice").err
        assert "zlib1g-dev" in machine.run(survey)
