"""What a build sees, and what it is granted of that."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.builds import debt, policy_file, write
from tests.support.command import CAGEWORK, cagework, report
from tests.support.instance import up


def tool(tree, path, says):
    return write(tree / path, f"#!/bin/sh\necho {says}\n", 0o755)


def test_private_directories_are_absent(shell):
    found = shell(
        "for d in /usr /home /root /run /sys /var/tmp /dev/tty; do test -e $d && echo $d; done; ls -A /tmp /out"
    )
    assert (found.verdict, shell.log) == ("hermetic", "/usr\n/out:\n\n/tmp:\n")


def test_the_environment_is_fixed_and_no_descriptor_is_inherited(shell, monkeypatch):
    monkeypatch.setenv("SECRET", "1")
    shell("env | cut -d= -f1 | sort | xargs; ls /proc/$$/fd | xargs; echo $A", env={"A": "b=c"})
    names, descriptors, added = shell.log.splitlines()
    assert names == "A GIT_CONFIG_NOSYSTEM HOME LC_ALL PATH PWD PYTHONDONTWRITEBYTECODE SHLVL SOURCE_DATE_EPOCH _"
    assert {"0", "1", "2"} <= set(descriptors.split()) <= {"0", "1", "2", "3", "4"}  # The pipe is the shell's own.
    assert added == "b=c"


def test_a_build_holds_nothing_and_cannot_reach_its_supervisor(shell):
    shell("grep -E '^(Cap...|NoNewPrivs|Seccomp|SigIgn|SigBlk):' /proc/self/status | cut -f2 | xargs")
    assert [int(word, 16) for word in shell.log.split()] == [0] * 7 + [1, 2]
    shell("ls /proc/$$/root/src; for p in root/ fd/ cwd/; do ls /proc/1/$p 2>/dev/null && echo $p; done; ! kill -0 1")
    assert "/" not in shell.log


def test_a_path_named_in_a_hidden_directory_shows_alone_and_read_only(shell, tmp_path):
    shown, _ = write(tmp_path / "home/shown/a", "a"), write(tmp_path / "home/other/b", "b")
    (tmp_path / "link").symlink_to(shown.parent)
    script = f"cat {tmp_path}/link/a; ls {tmp_path}/home; ! touch {shown.parent}/new 2>/dev/null"
    assert shell(script, f"ro {tmp_path}/link").verdict == "hermetic"
    assert shell.log == "ashown\n"


def test_a_directory_of_sys_can_be_named(shell):
    assert (
        shell("cat /sys/devices/system/cpu/online; test ! -e /sys/kernel", "ro /sys/devices/system/cpu").exit_status
        == 0
    )


def test_a_dependencys_symlink_does_not_grant_its_target_nor_its_directory_the_contents(shell, tmp_path, outside):
    secret, tree = write(outside / "secret", "x"), tmp_path / "tree"
    write(tree / str(outside)[1:] / "own", "own\n")
    (tree / str(outside)[1:] / "link").symlink_to(secret)
    assert shell(f"cat {outside}/own", deps=[tree]).verdict == "hermetic"
    for name in ("link", "secret"):
        assert debt(shell(f"cat {outside}/{name}", deps=[tree])) == [str(secret)]
    printed = write(tmp_path / "printed", cagework("policy", "--dep", tree).stdout)
    again = report("check", "--base", "none", "--dep", tree, "--policy", printed, "--", "cat", outside / "link")
    assert [denial["path"] for denial in again["denials"]] == [str(secret)]


def test_a_hard_link_to_a_granted_file_is_not_granted(shell, outside):
    os.link(granted := write(outside / "granted", "x"), other := outside / "other")
    assert debt(shell(f"cat {granted}; cat {other}", f"ro {granted}")) == [str(other)]


def test_a_missing_dependency_is_an_error(services, src, tmp_path):
    for name in ("no-such-package", tmp_path / "no-such-tree"):
        result = cagework("check", "--dep", name, "--", "echo", "ran")
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert "no-such-" in result.stderr


def test_a_rule_for_a_missing_path_is_reported(shell):
    found = shell("true", "ro /opt/no-such-file")
    assert found.verdict == "hermetic"
    assert any("/opt/no-such-file" in note for note in found.notes)


def test_a_tree_with_a_real_bin_leaves_the_roots_link(shell, tmp_path):
    tool(tmp_path / "old", "bin/old-tool", "old")
    tool(tmp_path / "new", "usr/bin/new-tool", "new")
    script = "test -L /bin; /bin/old-tool; /usr/bin/old-tool; /bin/new-tool"
    for method in ("check", "cleanroom"):
        assert shell(script, deps=[tmp_path / "old", tmp_path / "new"], method=method).exit_status == 0
        assert shell.log == "old\nold\nnew\n"


def test_a_tree_may_lie_inside_the_directory_that_it_adds_to(shell, outside):
    tool(outside / "tree", "opt/inner/tool", "inner")
    assert shell("/opt/inner/tool", deps=[outside / "tree"]).verdict == "hermetic"
    assert shell(f"{outside}/tree/opt/inner/tool", deps=[outside / "tree"]).verdict == "impure"


def test_a_tree_with_an_awkward_name_and_a_strict_umask(shell, tmp_path):
    tree = tmp_path / "a,b:c\\ d"
    tool(tree, "new-top/tool", "ran")
    for folder in (tree, tree / "new-top"):
        folder.chmod(0o700)
    assert (shell("/new-top/tool", deps=[tree]).verdict, shell.log) == ("hermetic", "ran\n")


@pytest.mark.parametrize("method", ["check", "cleanroom", "survey"])
def test_more_trees_than_an_overlay_takes(shell, tmp_path, method):
    trees = [tmp_path / f"t{number}" for number in range(520)]
    for tree in trees:
        for path in (f"usr/share/{tree.name}/own", f"lib/{tree.name}", "usr/share/clash", f"etc/{tree.name}"):
            write(tree / path, f"{tree.name}\n")
    (trees[9] / "usr/share/link").symlink_to("t7/own")
    script = "cat /usr/share/t*/own /lib/t[0-9]* /etc/t[0-9]* | wc -l; cat /usr/share/{clash,link}; whoami"
    shell(f"{script}; head -qc 0 /usr/lib/gcc/*/*/crtend.o 2>&1 | cut -d: -f3 | uniq", deps=trees, method=method)
    undeclared = {"check": " Permission denied\n", "cleanroom": " No such file or directory\n", "survey": ""}
    assert shell.log == f"1560\nt0\nt7\nbuilder\n{undeclared[method]}"


def test_mounts_below_the_root_show_and_are_forbidden(src, outside):
    write(outside / "file", "covered")
    (outside / "dir").mkdir()
    prepare = (
        f'mount -t tmpfs t {outside}/dir; echo a >{outside}/dir/a; mount --bind {outside}/dir/a {outside}/file; "$@"'
    )

    def check(*lines):
        command = [*CAGEWORK, "check", "--policy", policy_file(src, *lines), "--", "cat", "dir/a", "file"]
        command[-2:] = [outside / name for name in command[-2:]]
        return subprocess.run(
            ["unshare", "-m", "sh", "-c", prepare, "sh", *command], capture_output=True, text=True, check=False
        )

    allowed, denied = check(f"ro {outside}"), check()
    assert (allowed.returncode, allowed.stderr) == (0, "a\na\n")
    assert denied.returncode == 1
    assert f"{outside}/dir/a" in denied.stdout
    assert f"{outside}/file" in denied.stdout


@pytest.mark.parametrize("target", ["/usr/lib/new", "/new", "/etc/new"])
def test_a_write_to_the_root_is_recorded(shell, target):
    found = shell(f"touch {target} || true")
    assert debt(found) == [os.path.dirname(target)]
    assert not os.path.exists(target)


def test_an_interpreter_registered_with_the_kernel_does_not_run_unseen(src, outside):
    """Also shows a check by the root of a user namespace, with the host's reader."""
    write(src / "foreign", "FOREIGN\n", 0o755)
    write(outside / "i.c", '#include <stdio.h>\nint main(void) { puts("interpreted"); }')
    subprocess.run(["cc", "-static", "-o", outside / "i", outside / "i.c"], check=True)
    (outside / "table").mkdir()
    register = (
        f"mount -t binfmt_misc none {outside}/table; echo ':x:M::FOREIGN::{outside}/i:F' >{outside}/table/register"
    )
    script = f'{register}; ./foreign; "$@"'
    command = ["unshare", "-Um", "sh", "-ec", 'echo; read _; exec "$@"', "sh", "sh", "-ec", script, "sh"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with (
        up("--only", "reader") as reader,
        subprocess.Popen(
            [*command, *CAGEWORK, "check", "--", "env", "./foreign"], env=os.environ | reader.env, **pipes
        ) as run,
    ):
        run.stdout.readline()
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{run.pid}/{name}").write_text("0 0 70000")
        said, log = run.communicate(b"\n")
    assert said.startswith(b"interpreted\n")
    assert b"interpreted" not in log
    assert run.returncode == 3, log
