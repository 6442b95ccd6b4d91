"""A home outside /home is left out and brought in as one inside is, and `why` says what a build finds."""

import pytest

from tests.policy.roots import make
from tests.support.builds import write
from tests.support.command import cagework, report


@pytest.fixture
def home(outside):
    make(outside, "home/sdk-1/file", "home/sdk -> sdk-1", "home/other", "beside")
    return outside / "home"


@pytest.mark.parametrize(
    ("line", "name", "state", "verdict"),
    [
        ("", "../beside", "denied", "impure"),
        ("", "other", "absent", "build_failed"),
        ("ro {}/..", "other", "absent", "build_failed"),
        ("ro {}", "other", "granted", "hermetic"),
        ("ro {}/sdk", "sdk/file", "granted", "hermetic"),
        ("ro {}/sdk", "other", "absent", "build_failed"),
        ("ro {}/sdk-1", "sdk/file", "absent", "build_failed"),
        ("list {}/sdk-1", "sdk-1/file", "absent", "build_failed"),
    ],
)
def test_why_agrees_with_a_check(home, src, tmp_path, line, name, state, verdict):
    path, env = home.parent / "beside" if ".." in name else home / name, {"HOME": str(home)}
    build = ["--policy", write(tmp_path / "home.policy", line.format(home)), "--", "cat", path]
    assert cagework("why", path, *build, env=env).stdout.splitlines()[0] == f"{path}: {state}"
    found = report("check", *build, env=env | {"CAGEWORK_DIR": ""})
    assert found["verdict"] == verdict
    assert any("The cage leaves out" in note for note in found["notes"]) == (state == "absent")
