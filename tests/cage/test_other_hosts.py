"""Hosts that are laid out unlike a plain Debian, and hosts that change under a build."""

import json
import os
import random
import shutil
import signal
import subprocess

import pytest

from cagework.builds import make_build
from cagework.runs import Runs
from cagework_core.errors import BadInput
from cagework_core.values.build import Listed
from cagework_core.values.run import Mode, RunRequest
from tests.support.builds import debt, policy_file, write
from tests.support.command import CAGEWORK, report
from tests.support.processes import eventually, running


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


@pytest.mark.parametrize("stays", [True, False])
@pytest.mark.parametrize(("late", "verdict"), [("far", "hermetic"), ("above/own/late", "no_evidence")])
def test_a_file_that_arrives_under_a_directorys_rule_voids_the_evidence(
    client, src, tree, outside, tmp_path, late, verdict, stays
):
    (outside / "above/own").mkdir(parents=True)
    write(outside / "undeclared", "x")

    def visit(_):
        write(outside / late, "x")
        if not stays:
            (outside / late).unlink()
        os.kill(eventually(lambda: running("^sleep 987657"))[0], signal.SIGINT)

    command = ["sh", "-c", "exec 3>&1 >/dev/null 2>&1; echo >&3; sleep 987657; true"]
    found = client.check(command, deps=[tree], output=visit, evidence=tmp_path / "saved")
    assert found.verdict == verdict
    assert (f"changed during the run ({outside}/above/own)" in found.reason) == (verdict == "no_evidence")
    (outside / late).unlink(missing_ok=True)
    assert report("classify", tmp_path / "saved", "--dep", tree, "--", *command)["verdict"] == verdict


@pytest.mark.parametrize("present", ["", "above"])
def test_so_does_a_directory_that_arrives_there(client, src, tree, outside, present):
    (outside / present).mkdir(exist_ok=True)
    write(outside / "undeclared", "x")
    job = client.derive(make_build(["true"], deps=[tree]))
    runs = Runs(client.services, lambda _: None)
    request = RunRequest(job, Mode.CHECK, "0" * 32)
    assert runs.run(request).changed == b""
    write(outside / "above/own/late", "x")
    assert runs.run(request).changed == bytes(outside / "above")


def test_a_job_that_has_lost_its_listed_directories_is_refused(client, src):
    job = client.derive(make_build(["true"]))
    runs = Runs(client.services, lambda _: None)
    assert runs.run(RunRequest(job._replace(listed=Listed()), Mode.CHECK, "0" * 32)).started
    with pytest.raises(BadInput, match="lacks `listed`"):
        runs.run(RunRequest(job._replace(listed=None), Mode.CHECK, "0" * 32))


@pytest.mark.parametrize(("before", "after", "verdict"), [("other", "it", "impure"), ("it", "other", "hermetic")])
def test_a_run_is_judged_by_the_expectations_that_it_started_with(
    client, src, outside, tmp_path, before, after, verdict
):
    undeclared = write(outside / "it", "x")

    def recipe(expected):
        text = f'[build]\nscript = "cat {undeclared} || true"\n[cage]\nexpect = ["{outside / expected}"]\n'
        return write(tmp_path / "edited.toml", text)

    assert client.check(recipe=recipe(before), src=src, output=lambda _: recipe(after)).verdict == verdict
    assert client.check(recipe=tmp_path / "edited.toml", src=src, output=len).verdict != verdict


def test_the_root_may_lie_on_other_mounts_than_its_top(src, tree, outside):
    prepare = f"mount -t tmpfs none {outside}; mkdir -p {outside}/above/own; touch {outside}/undeclared"
    assert check_after(prepare, "--dep", tree, "--", "cat", outside / "above/own/a")["verdict"] == "hermetic"


@pytest.mark.parametrize("method", ["check", "survey"])
def test_homes_are_hidden_wherever_a_symlink_puts_them(client, src, root, method):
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


def test_a_container_with_a_dependency_in_its_own_usr(src, root, tmp_path):
    """Its root is an overlay with /etc/hosts mounted in it, and its /proc keeps no access times."""
    write(root / "usr/src/dep/usr/share/word", "declared\n")
    write(root / "etc/hosts", "")
    view, hosts = tmp_path / "view", write(tmp_path / "hosts", "192.0.2.1 private\n")
    view.mkdir()
    prepare = f"mount -t overlay o -o lowerdir={root}:{src} {view}; mount --bind {hosts} {view}/etc/hosts"
    build = ["--root", view, "--dep", view / "usr/src/dep", "--", "cat", "/usr/share/word", "/etc/hosts", "/etc/motd"]
    found = check_after(f"{prepare}; mount -o remount,bind,noatime /proc", *build)
    assert found["log"].startswith("declared\n127.0.0.1 localhost\n")
    assert [denial["path"] for denial in found["denials"]] == ["/etc/motd"]


def test_programs_run_from_a_large_store_that_is_mounted_noexec(src, root, tmp_path):
    deps = [tmp_path / f"store/{number}" for number in range(70)]
    for dep in deps:
        write(dep / f"bin/tool{dep.name}", "#!/bin/sh\necho ran\n", 0o755)
    prepare = f"mount --bind -o noexec {tmp_path}/store {tmp_path}/store; ! {deps[0]}/bin/tool0 2>/dev/null || exit"
    found = check_after(prepare, "--root", root, *(f"--dep={dep}" for dep in deps), "--", "tool0")
    assert (found["verdict"], found["log"]) == ("hermetic", "ran\n")


_TARGETS = {"a": ["b", "c", "b/a", "c/b/a", "d/e"], "b": ["c", "c/a", "d"], "c": ["d", "d/a"]}  # They make no loop.


def grow(chance, folder, word, depth=2):
    folder.mkdir(parents=True)
    for name in chance.sample("abc", chance.randint(0, 3)):
        kind = chance.random()
        if kind < 0.45 and depth:
            grow(chance, folder / name, word, depth - 1)
        elif kind < 0.63:
            (folder / name).symlink_to(chance.choice(_TARGETS[name]))
        else:
            write(folder / name, f"{word}\n")


@pytest.mark.parametrize("count", [3, 68])
def test_of_random_trees_over_a_random_root_only_the_trees_files_can_be_read(client, src, root, tmp_path, count):
    chance, deps = random.Random(count), [tmp_path / f"dep{number}" for number in range(count)]
    for dep in deps:
        (dep / "x").mkdir(parents=True)
    for case in range(150):
        grow(chance, root / f"x/{case}", "undeclared")
        for dep in chance.sample(deps, 3):
            grow(chance, dep / f"x/{case}", "declared")
    log, script = [], "find /x -type f | while read f; do read word <$f || word=denied; echo $word; done 2>/dev/null"
    assert client.check(["sh", "-c", script], root=root, deps=deps, output=log.append).verdict == "impure"
    assert set(b"".join(log).split()) == {b"declared", b"denied"}


def test_the_roots_link_stays_for_one_trees_directory_whatever_another_tree_has_there(client, src, root, tmp_path):
    (root / "old").symlink_to("usr")
    write(tmp_path / "real/old/word", "x")
    write(tmp_path / "file/old", "y")
    found = client.check(["cat", "/old/word"], root=root, deps=[tmp_path / "file", tmp_path / "real"])
    assert found.verdict == "hermetic"
