"""What can be said of deploy/ without booting it."""

import shutil
import subprocess

import pytest

from tests.support import conda
from tests.support.apt import CHECKOUT

WORKFLOW = CHECKOUT / "examples/github-actions/hermetic.yml"


def lint(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def test_the_workflow_passes_actionlint(tmp_path):
    actionlint = (conda.program("actionlint"), f"-shellcheck={shutil.which('shellcheck')}")
    assert lint(*actionlint, WORKFLOW) == (0, "")
    (broken := tmp_path / "broken.yml").write_text(WORKFLOW.read_text().replace('"$USER"', "$USER"))
    assert "SC2086" in lint(*actionlint, broken)[1]


@pytest.mark.parametrize("script", ["deploy/install.sh", "examples/grpcurl/check.sh"])
def test_the_scripts_pass_shellcheck(script):
    assert lint("shellcheck", CHECKOUT / script) == (0, "")


@pytest.mark.parametrize("unit", ["reader", "policy@", "verdict@"])
def test_the_units_are_rated_2_or_better(unit, tmp_path):
    instance = tmp_path / f"cagework-{unit.replace('@', '@alice')}.service"
    rate = ("systemd-analyze", "security", "--offline=true", "--threshold=20", instance)
    text = (CHECKOUT / f"deploy/systemd/cagework-{unit}.service").read_text()
    instance.write_text(text)
    status, rating = lint(*rate)
    assert status == 0, rating
    instance.write_text(text.replace("CapabilityBoundingSet=\n", ""))
    assert lint(*rate)[0] == 1
