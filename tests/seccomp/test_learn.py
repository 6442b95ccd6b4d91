"""Learning a profile from a run."""

import errno
import subprocess
import sys

import pytest

from cage_svc.seccomp.arch import X86_64
from cage_svc.seccomp.learn import Usage, learn
from cage_svc.seccomp.rules import Call
from cagework_core.errors import BadInput, Unsupported
from cagework_core.linux import ptrace
from tests.seccomp.helpers import answer, policy


def as_policy(profile):
    return policy(*(line.removeprefix("syscall") for line in profile.splitlines() if line[0] != "#"))


def test_threads_children_and_orphans_are_followed():
    script = (
        "import os, socket, threading, time\n"
        "threading.Thread(target=socket.socket, args=[socket.AF_UNIX]).start()\n"
        "if not os.fork(): time.sleep(0.1); os.getsid(0)\n"
    )
    learned = learn([sys.executable, "-Sc", script], 2)
    assert (learned.status, learned.warnings) == (0, [])
    assert "syscall allow socket if arg0 in AF_UNIX\n" in learned.profile
    answers = [
        answer(as_policy(learned.profile), call) for call in ("getsid", "socket AF_UNIX", "socket AF_INET", "mount")
    ]
    assert answers == ["allow", "allow", "errno EPERM", "errno EPERM"]


def test_signals_and_job_control_reach_the_command():
    stopped = 'until grep -qi "^State:.t" /proc/$!/status; do :; done'
    script = f"sh -c 'kill -STOP $$; exit 3' & {stopped}; while kill -CONT $! 2>&-; do sleep 0.01; done; wait $!"
    assert learn(["sh", "-c", script], 2).status == 3
    learned = learn(["sh", "-c", "kill -TERM $$"], 2)
    assert learned.status == 143
    assert "# Note: the command ended with status 143" in learned.profile


def test_the_callers_other_children_are_left_alone():
    with subprocess.Popen(["sh", "-c", "read line; exit 7"], stdin=subprocess.PIPE) as other:
        assert learn(["true"], 2).status == 0
    assert other.returncode == 7


def test_the_command_stays_in_its_comment():
    assert answer(as_policy(learn(["true", "\nsyscall allow mount\n"], 2).profile), "mount") == "errno EPERM"


def test_calls_without_a_name_are_reported():
    usage = Usage(X86_64)
    usage.add(Call(0x40000003, 20))
    usage.add(Call(X86_64.audit, 9999))
    assert usage.unnamed == {"calls of another architecture", "call number 9999"}


def test_a_command_that_cannot_start():
    with pytest.raises(BadInput, match='cannot run "/etc/passwd": Permission denied'):
        learn(["/etc/passwd"], 2)


def test_nothing_runs_where_tracing_is_forbidden(monkeypatch, tmp_path):
    def forbidden(pid):
        raise OSError(errno.EPERM, "Operation not permitted")

    learn(["touch", str(tmp_path / "control")], 2)
    monkeypatch.setattr(ptrace, "seize", forbidden)
    with pytest.raises(Unsupported, match="does not let a process trace its child"):
        learn(["touch", str(tmp_path / "made")], 2)
    assert [path.name for path in tmp_path.iterdir()] == ["control"]
