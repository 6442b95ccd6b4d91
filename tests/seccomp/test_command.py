"""`cagework seccomp`, as a user runs it."""

import codecs
import os
import signal
import subprocess

import pytest

from cage_svc.seccomp.arch import AARCH64
from cage_svc.seccomp.compiler import compile_policy
from policy_svc.api import load_profile
from tests.seccomp.helpers import PODMAN
from tests.support.command import CAGEWORK, cagework


def test_compile_for_the_other_architecture(tmp_path):
    result = cagework("seccomp", "compile", PODMAN, "--arch", "aarch64", "-o", tmp_path / "filter")
    assert (result.returncode, result.stdout) == (0, "")
    assert "skipped names that neither architecture has: _llseek" in result.stderr
    assert (tmp_path / "filter").read_bytes() == compile_policy(load_profile(str(PODMAN)), AARCH64)


def test_a_wrong_profile_gets_one_line_and_leaves_the_output_alone(tmp_path):
    (tmp_path / "mine.policy").write_text("# mine\nsyscall allow raed\n")
    (tmp_path / "filter").write_text("kept")
    result = cagework("seccomp", "compile", "mine.policy", "-o", "filter", cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr == 'cagework: mine.policy:2: unknown system call "raed". Did you mean "read"?\n'
    assert (tmp_path / "filter").read_text() == "kept"


def test_json_as_windows_saves_it(tmp_path):
    (tmp_path / "saved.json").write_bytes(codecs.BOM_UTF8 + PODMAN.read_bytes().replace(b"\n", b"\r\n"))
    assert compile_policy(load_profile(str(tmp_path / "saved.json"))) == compile_policy(load_profile(str(PODMAN)))


def test_show():
    shown = cagework("seccomp", "show", "build").stdout
    assert f"x86_64: {len(compile_policy(load_profile('build'))) // 8} instructions" in shown
    assert "errno EPERM if arg1:32 in 0x5412, 0x541c" in shown
    assert "   0  load arch\n" in shown


def test_eval():
    action, rule, _ = cagework("seccomp", "eval", "build", "ioctl", "-1", "TIOCSTI").stdout.splitlines()
    assert action == "errno EPERM"
    assert "build.policy:" in rule
    assert cagework("seccomp", "eval", "build", "ioctl").stdout.startswith("allow\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["learn"], "learn needs a command"),
        (["learn", "--", "no-such-program"], 'cannot run "no-such-program": No such file'),
        (["learn", "-o", "/no/such/folder", "--", "echo", "ran"], "cannot write /no/such/folder"),
    ],
)
def test_wrong_usage(words, message):
    result = cagework("seccomp", *words)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_learned_profile_runs_its_command_and_no_more(tmp_path):
    command = ["sh", "-c", "uname | tr L l"]
    learned = cagework("seccomp", "learn", "--", *command)
    assert (learned.returncode, learned.stderr) == (0, "linux\n")
    (tmp_path / "learned.policy").write_text(learned.stdout)
    (tmp_path / "filter").write_bytes(compile_policy(load_profile(str(tmp_path / "learned.policy"))))

    def caged(*words):
        script = 'exec bwrap --dev-bind / / --seccomp 9 "$@" 9<filter'
        return subprocess.run(["sh", "-c", script, "-", *words], cwd=tmp_path, capture_output=True, check=False)

    assert caged(*command).stdout == b"linux\n"
    assert b"Operation not permitted" in caged("mkdir", "made").stderr


def test_learn_needs_no_capability():
    command = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", *CAGEWORK, "seccomp", "learn", "--", "uname"]
    assert "syscall allow uname" in subprocess.check_output(command, text=True)


def test_ctrl_c_ends_the_command_and_keeps_the_profile(tmp_path):
    daemon = ["cat"]  # It has no handler. Python can run its own too late, when it is already asleep.
    command = [*CAGEWORK, "seccomp", "learn", "-o", tmp_path / "learned.policy", "--", *daemon]

    as_at_a_terminal = ["env", "--default-signal=INT", *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(as_at_a_terminal, start_new_session=True, **pipes) as process:
        process.stdin.write(b"up\n")
        assert process.stdout.readline() == b"up\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 128 + signal.SIGINT
    assert " write" in (tmp_path / "learned.policy").read_text()
