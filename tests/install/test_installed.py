"""cagework as pip installs it, with no checkout in sight."""

import json
import os
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest

from tests.support import conda, wheels
from tests.support.apt import run

PROGRAM = '#include <stdio.h>\n#include <readline/readline.h>\nint main(void) { return puts("built") < 0; }\n'
SPAWN = """
import cagework
with cagework.connect() as client:
    print(*(client.spawn(["cat", "file"], ro=ro, isolate=True).wait() for ro in (["file"], []) * 3))
"""


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return wheels.clone_of_work_tree(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def distributions(checkout, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    scratch = tmp_path_factory.mktemp("dist")
    env = wheels.offline() | {"PYTHONDONTWRITEBYTECODE": ""}
    run(sys.executable, "-m", "build", "--outdir", scratch, checkout, env=env)
    return next(scratch.glob("*.tar.gz")), next(scratch.glob("*.whl"))


@pytest.fixture(scope="module", params=["wheel", "git URL"])
def installed(request, checkout, tmp_path_factory):
    """Runs an installed command, on the latest Python with the declared dependencies and nothing else."""
    source = request.getfixturevalue("distributions")[1] if request.param == "wheel" else f"git+file://{checkout}"
    venv = tmp_path_factory.mktemp("venv")
    run(conda.python(wheels.LATEST_PYTHON) / "bin/python", "-m", "venv", "--without-pip", venv)
    offline = wheels.offline(wheels.LATEST_PYTHON)
    run(*wheels.PIP, "--python", venv / "bin/python", "install", "--no-compile", source, env=offline)

    def command(*words, program="cagework"):
        env = {"PATH": os.defpath, "CAGEWORK_CACHE": str(venv / "cache")}
        return subprocess.run([venv / "bin" / program, *words], env=env, capture_output=True, text=True, check=False)

    return command


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(checkout, distributions):
    project = tomllib.loads((checkout / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    ours = set(run("git", "ls-files", *packages, cwd=checkout).splitlines())
    with zipfile.ZipFile(distributions[1]) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    stubs = {name for name in shipped if name.startswith("cagework_core/stubs/")}
    assert {"policy_svc/profiles/build.policy", "cage_svc/seccomp/syscalls.tsv"} <= ours
    assert shipped - stubs == ours
    assert {f"cagework_core/stubs/{proto.stem}_pb2.py" for proto in checkout.rglob("*.proto")} <= stubs


def test_building_leaves_nothing_in_the_checkout(checkout, distributions):
    """Under sudo it would be root's, and the checkout's owner could not build again."""
    assert run("git", "status", "--short", "--ignored", cwd=checkout) == ""


def test_the_sdist_can_deploy(checkout, distributions):
    with tarfile.open(distributions[0]) as sdist:
        shipped = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"deploy/install.sh", *run("git", "ls-files", "deploy", "protos", cwd=checkout).splitlines()} <= shipped


def test_it_runs_the_main_job(installed, src):
    (src / "main.c").write_text(PROGRAM)
    check = ("check", "--base", "build-essential", "--format", "json", "--out", "../out")
    build = ("--", "gcc", "main.c", "-o", "/out/main")

    undeclared = installed(*check, *build)
    assert undeclared.returncode == 1, undeclared.stderr
    assert json.loads(undeclared.stdout)["declare"] == ["libreadline-dev"]

    declared = installed(*check, "--dep", "libreadline-dev", *build)
    assert declared.returncode == 0, declared.stderr
    assert json.loads(declared.stdout)["verdict"] == "hermetic"
    assert run("../out/main") == "built\n"


def test_it_cages_workers(installed, src):
    (src / "file").touch()
    spawned = installed("-c", SPAWN, program="python")
    assert (spawned.stdout, spawned.stderr) == ("0 1 0 1 0 1\n", "")
    assert [installed("exec", *grant, "--", "cat", "file").returncode for grant in (["--ro", "file"], [])] == [0, 1]
