import signal
import subprocess
import sys

import pytest

from cage_svc.seccomp.compiler import compile_policy
from cagework.host import audit_control
from cagework_core.values.policy import Policy, Source
from tests.reader.harness import NOBODY, Service, privately
from tests.support.command import CAGEWORK, cagework, report

TRIAL = [sys.executable, "-c", "from cagework.host.user_namespaces import *; print(*try_namespaces()[1:])"]


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout


def refusing(line):
    program = compile_policy(Policy(syscalls=(Source("default allow"), Source(f"errno EPERM {line}"))))
    install = f"from cagework_core.linux.seccomp import *; install_filter({program})"
    return [sys.executable, "-c", f"import os, sys; {install}; os.execvp(sys.argv[1], sys.argv[1:])"]


def trials(found):
    return {trial["name"]: trial for trial in found["trials"]}


def test_a_sound_host_passes_and_the_counters_show_its_runs(services):
    before = report("doctor")
    assert (before["status"], before["passed"]) == (0, True)
    assert {name: trial["state"] for name, trial in trials(before).items()} == dict.fromkeys(
        ("landlock", "seccomp", "namespaces", "audit", "reader", "check"), "ok"
    )
    assert list(before["services"]) == ["reader", "policy", "cage", "verdict"]
    lines = [line.split() for line in cagework("doctor").stdout.splitlines()]
    for counter in ("runs.hermetic", "runs.impure"):
        assert [counter, f"{before['services']['verdict']['counters'].get(counter, 0) + 1:,}"] in lines
    assert {"records.received", "records.lost", "queue.bytes", "calls.active"} <= {line[0] for line in lines if line}


@pytest.mark.parametrize(
    ("groups", "reader", "mends"),
    [
        ("", "true", ["groupadd", "usermod", "cagework setup", "up --only reader --dir /run/cagework-reader"]),
        ("cagework:x:4242:", "mkdir -m 750 /run/cagework-reader", ["usermod"]),
        ("cagework:x:65534:", "true", ["cagework setup", "up --only reader --dir /run/cagework-reader"]),
    ],
)
def test_an_ordinary_user_without_a_reader_gets_the_commands_that_are_missing(outside, groups, reader, mends):
    (outside / "group").write_text(f"{groups}\n")
    host = privately(f"mount --bind {outside}/group /etc/group && mount -t tmpfs run /run && {reader}")
    lines = output(*host, *NOBODY, *CAGEWORK, "doctor").splitlines()
    assert [line.split()[1] for line in lines if line.startswith("fail")] == ["reader"]
    commands = [line.strip() for line in lines if line.strip().startswith("sudo ")]
    assert all(mend in command for mend, command in zip(mends, commands, strict=True))


@pytest.mark.audit_settings
def test_audit_off_fails_and_a_small_backlog_warns(services):
    audit_control.change("backlog_limit", 8192)
    found = report("doctor")
    assert (found["status"], trials(found)["audit"]["state"]) == (0, "warn")
    audit_control.change("enabled", 0)
    found = report("doctor")
    assert (found["status"], trials(found)["check"]["state"]) == (4, "skip")
    for name in ("audit", "reader"):
        assert (trials(found)[name]["state"], trials(found)[name]["mend"][0]) == ("fail", "sudo cagework setup")


@pytest.mark.slow
def test_a_service_that_hangs_is_named():
    with Service("verdict") as verdict:
        verdict.process.send_signal(signal.SIGSTOP)
        found = report("doctor", env={"CAGEWORK_DIR": str(verdict.directory)})
    assert (found["status"], trials(found)["verdict service"]["state"]) == (4, "fail")


def test_namespaces_work_for_an_ordinary_user():
    assert output(*NOBODY, *TRIAL).startswith("ok ")


def test_a_limit_of_no_namespaces_is_named():
    limit = 'echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"'  # Each user namespace has limits of its own.
    found = output("unshare", "-r", "sh", "-c", limit, "sh", *TRIAL)
    assert found.startswith("fail unshare: No space left on device: user.max_net_namespaces is 0")


def test_a_containers_masked_proc_is_named():
    found = output(*privately("mount --bind /dev/null /proc/uptime"), *NOBODY, *TRIAL)
    assert found.startswith("fail mount proc: Operation not permitted: parts of /proc are masked")


def test_a_containers_filter_is_named():
    assert "seccomp=unconfined" in output(*refusing("unshare"), *TRIAL)


@pytest.mark.parametrize(
    ("sysctl", "value", "refused"),
    [("apparmor_restrict_unprivileged_userns", 1, "mount"), ("unprivileged_userns_clone", 0, "unshare")],
)
def test_a_distributions_rule_is_named_only_if_the_trial_fails(sysctl, value, refused):
    """Only Ubuntu's and Debian's kernels have these settings, so a file and a filter stand in for them."""
    host = privately(f"mount -t tmpfs sys /proc/sys/kernel && echo {value} >/proc/sys/kernel/{sysctl}")
    assert f"kernel.{sysctl} = {1 - value}" in output(*host, *NOBODY, *refusing(refused), *TRIAL)
    assert sysctl not in output(*host, *TRIAL)
