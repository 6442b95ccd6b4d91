"""The main job, on the real kernel."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cage_svc.plan import plan_cage
from cagework_core.errors import Unsupported
from cagework_core.linux import landlock
from policy_svc.profile import load_profile
from tests.support.builds import SYSTEM, debt, policy_file, write
from tests.support.command import cagework, report
from tests.support.processes import running


@pytest.mark.parametrize("embedded", [True, False])
def test_hola_is_hermetic_and_one_read_outside_is_not(request, src, tmp_path, outside, embedded):
    if not embedded:
        request.getfixturevalue("services")
    check = ["check", "--base", "none", "--policy", policy_file(tmp_path, *SYSTEM), "--format", "hammerd", "--"]
    clean = cagework(*check, "/bin/echo", "hola")
    assert (clean.returncode, clean.stderr) == (0, "hola\n")
    assert json.loads(clean.stdout) == {
        "estado": "Hermetico",
        "canario_visto": True,
        "contador_kernel": 1,
        "denials": [],
    }

    secret = write(outside / "secret", "x")
    dirty = cagework(*check, "/bin/cat", secret)
    assert dirty.returncode == 1
    assert json.loads(dirty.stdout) == {
        "estado": "Impuro",
        "canario_visto": True,
        "contador_kernel": 2,
        "exit_status": 1,
        "denials": [{"blockers": "fs.read_file", "path": str(secret), "class": "irreducible"}],
    }


def test_a_swallowed_denial_is_debt_and_names_its_package(shell):
    found = shell("cat /usr/include/readline/readline.h || true")
    assert (found.verdict, found.exit_status, found.declare) == ("impure", 0, ("libreadline-dev",))
    assert shell("cat /usr/include/readline/readline.h", deps=found.declare).verdict == "hermetic"


def test_a_failure_without_debt_proves_nothing(services, src):
    failed = report("check", "--", "sh", "-c", "exit 7")
    assert (failed["verdict"], failed["exit_status"], failed["status"]) == ("build_failed", 7, 3)
    assert report("check", "--", "sh", "-c", "kill -SEGV $$")["exit_status"] == 128 + 11


@pytest.mark.parametrize(
    ("command", "named"),
    [("no-such-program", "not found"), ("make", "make"), ("./text", "Permission denied")],
)
def test_a_command_that_never_started_is_no_evidence(services, src, command, named):
    write(src / "text", "true")
    found = report("check", "--", command, "--version")
    assert (found["verdict"], found["status"], found["exit_status"]) == ("no_evidence", 4, None)
    assert "never started" in found["reason"]
    assert named in found["reason"]
    assert found["remedy"]
    assert found["denials"] == []


def test_a_failure_to_start_that_cannot_be_reported_is_no_success(shell):
    assert shell("true", "syscall errno EPERM write").verdict == "hermetic"
    found = shell("true", "syscall errno EPERM write execve")
    assert (found.verdict, found.exit_status) == ("build_failed", 125)


def test_a_check_is_not_planned_for_a_kernel_that_would_not_record_it():
    policy = load_profile(b"build")
    assert plan_cage(policy, landlock.AUDIT_ABI, logged=True).restrict_flags == landlock.LOG_NEW_EXEC_ON
    with pytest.raises(Unsupported, match=r"needs audit .* has Landlock ABI 6"):
        plan_cage(policy, landlock.AUDIT_ABI - 1, logged=True)


def test_the_command_starts_once_it_is_declared(services, src):
    assert report("check", "--dep", "make", "--", "make", "--version")["verdict"] == "hermetic"


OWN_DOMAIN = r"""
my $rights = pack("Q", 4);
my $ruleset = syscall(444, $rights, 8, 0);
print $ruleset < 0 ? "refused: " . ($! + 0) : "made: " . syscall(446, $ruleset, 1), "\n";
open(my $file, "<", $ARGV[0]) or print "denied\n";
"""


@pytest.mark.parametrize("lines", [(), ("syscall allow @landlock",), ("syscall default allow",)])
def test_a_landlock_domain_of_the_builds_own_cannot_hide_a_read(shell, src, outside, lines):
    secret, script = write(outside / "secret", "x"), write(src / "hide.pl", OWN_DOMAIN)
    assert "made: 0\ndenied" in os.popen(f"perl {script} {secret}").read()
    found = shell(f"perl hide.pl {secret}", *lines)
    assert "refused: 38" in shell.log
    assert (found.verdict, debt(found)) == ("impure", [str(secret)])


def test_a_daemon_left_behind_is_killed_and_hangs_nothing(shell):
    found = shell("setsid sleep 987651 & until grep -qs ^sleep /proc/$!/comm; do :; done; echo alive")
    assert (found.verdict, shell.log) == ("hermetic", "alive\n")
    assert not running("sleep 987651")


def test_a_socket_sent_over_itself_does_not_hold_back_the_count(shell, src):
    write(
        src / "cycle.py",
        "import socket\na, b = socket.socketpair()\nsocket.send_fds(a, [b'.'], [a.fileno(), b.fileno()])",
    )
    assert shell("python3 -I -S cycle.py", *SYSTEM).verdict == "hermetic"


def test_a_time_out_kills_all_and_keeps_the_debt(shell, outside):
    late = shell("sleep 987652 & sleep 987652", timeout=0.3)
    assert (late.verdict, late.exit_status) == ("build_failed", 137)
    assert "time" in late.reason
    assert not running("sleep 987652")
    assert shell(f"cat {write(outside / 'a', '')} || sleep 99", timeout=2).verdict == "impure"


def test_eight_builds_at_once_see_only_their_own_records(client, src, outside):
    secrets = [write(outside / f"secret-{number}", "x") for number in range(8)]

    def check(number):
        script = f"for i in $(seq {number + 1}); do cat {secrets[number]}; sleep 0.1; done; sleep 1"
        return client.check(["sh", "-c", script], output=lambda _: None)

    with ThreadPoolExecutor(8) as pool:
        for number, found in enumerate(pool.map(check, range(8))):
            assert debt(found) == [str(secrets[number])]
            assert found.records == found.kernel_denials == number + 2


ODD_NAMES = [
    b"a b",
    b'quo"te',
    b"new\nline",
    b"\xff\xfe",
    b"\x1b[2J\x1b[H",
    b"trailing ",
    b"gone (deleted)",
    b'x" dev="a" ino=1\ntype=1424 domain=1 status=deallocated denials=1',
    b"cagework-canary-" + b"0" * 32,
    "añ😀\u202e".encode(),
]


def test_odd_names_come_through_whole_and_stay_text(shell, client, outside):
    files = [os.fsencode(write(os.fsencode(outside) + b"/" + name, "x")) for name in ODD_NAMES]
    found = shell(f"cat {outside}/* 2>/dev/null || true")
    assert sorted(finding.path for finding in found.denials) == sorted(files)
    assert found.records == found.kernel_denials == len(files) + 1
    for form in ("human", "json", "hammerd", "sarif", "junit", "in-toto"):
        assert client.render(found, form).replace("\n", "").isprintable()


def test_odd_names_can_be_granted_through_a_printed_policy(services, src, tmp_path):
    for name in ODD_NAMES:
        write(os.fsencode(tmp_path) + b"/tree/opt/odd/" + name, "x")
    build = ["--dep", tmp_path / "tree", "--", "sh", "-c", "cat /opt/odd/*"]
    found = report("check", *build)
    assert (found["verdict"], found["log"]) == ("hermetic", "x" * len(ODD_NAMES))
    printed = write(tmp_path / "printed.policy", cagework("policy", *build).stdout)
    assert report("check", "--base", "none", "--policy", printed, *build)["notes"] == []
