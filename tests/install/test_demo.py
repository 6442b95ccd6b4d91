"""What `make demo` shows."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.machine import PACKAGES, booted, make_disk
from tests.support.apt import CHECKOUT


def test_it_is_impure_with_the_package_named_and_then_hermetic():
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    shown = subprocess.check_output([CHECKOUT / "examples/first-build/demo.sh"], env=env, text=True)
    assert shown.index("\nimpure") < shown.index("\n  zlib1g-dev") < shown.index("\nhermetic")


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_on_an_older_kernel_it_says_why_not_and_shows_the_clean_room(tmp_path):
    install = "cd /srv/cagework; python3 -m venv .venv; .venv/bin/pip install -q .; touch .venv/.product"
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
