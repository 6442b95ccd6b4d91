"""Hosts that are laid out unlike a plain Debian, and hosts that change under a build."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support import musl_root
from tests.support.builds import debt, policy_file, write
from tests.support.command import CAGEWORK


def check_after(prepare, *words):
    """The JSON report of a check in a mount namespace that the script has prepared."""
    command = ["unshare", "-m", "sh", "-ec", f'{prepare}; exec "$@"', "sh", *CAGEWORK, "check", "--format", "json"]
    result = subprocess.run([*command, *words], capture_output=True, text=True, check=False)
    assert result.stdout, result.stderr
    return json.loads(result.stdout) | {"log": result.stderr}


@pytest.fixture
def tree(tmp_path, outside):
    """A dependency that is alone in its directory, which one rule can therefore grant."""
    for name in "ab":
        write(tmp_path / f"tree{outside}/above/own/{name}", name)
    return tmp_path / "tree"


def test_beside_a_mount_a_hard_link_to_a_granted_file_is_not_granted(src, outside):
    (outside / "mount").mkdir()
    write(outside / "b", "x")
    for name in "ac":
        os.link(outside / "b", outside / name)
    policy = policy_file(src, f"ro {outside}/b")
    found = check_after(f"mount -t tmpfs t {outside}/mount", "--policy", policy, "--", "sh", "-c", f"cat {outside}/?")
    assert sorted(denial["path"] for denial in found["denials"]) == [f"{outside}/a", f"{outside}/c"]
    assert "\nx" in found["log"]


def test_a_directory_that_the_policy_service_cannot_enter_is_not_taken_for_empty(shell, tree, outside):
    secret = write(outside / "above/own/secret", "x")
    os.chown(outside / "above", 23456, 23456)
    (outside / "above").chmod(0o700)
    assert debt(shell(f"cat {secret.parent}/*", deps=[tree])) == [str(secret)]
    assert shell.log.startswith("ab")


def test_a_file_that_arrives_in_a_wholly_granted_directory_voids_the_evidence(client, src, tree, outside):
    late = outside / "above/own/late"
    late.parent.mkdir(parents=True)
    write(outside / "undeclared", "x")
    assert client.check(["echo"], deps=[tree], output=lambda _: write(outside / "far", "x")).verdict == "hermetic"
    found = client.check(["echo"], deps=[tree], output=lambda _: write(late, "x"))
    assert found.verdict == "no_evidence"
    assert f"changed during the run ({outside}/above)" in found.reason


@pytest.mark.parametrize("method", ["check", "survey"])
def test_homes_are_hidden_wherever_a_symlink_puts_them(client, src, tmp_path, method):
    root = shutil.copytree(musl_root.build(), tmp_path / "root", symlinks=True)
    for path in ("var/home/a/key", "var/home/a/named", "var/home/b/key", "var/other"):
        write(root / path, "x")
    shutil.rmtree(root / "home", ignore_errors=True)
    (root / "home").symlink_to("var/home")

    def seen(*lines):
        log, script = [], "for f in /var/other /var/home/*/*; do test -e $f && echo $f; done"
        getattr(client, method)(["sh", "-c", script], root=root, policy=[policy_file(src, *lines)], output=log.append)
        return b"".join(log).decode().split()

    assert seen() == seen("ro /var") == ["/var/other"]
    assert seen("ro /home/a/named") == ["/var/other", "/var/home/a/named"]
