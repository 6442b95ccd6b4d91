"""Spawn, through the Python client and a running service."""

import os
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from errno import EACCES, EROFS

import pytest

import cagework
from cagework_core.values.policy import Access, Grant
from tests.support.instance import up
from tests.support.processes import alive, eventually, running, status_of
from tests.workers.helpers import output, python, read_until, unique_sleep

both_ways = pytest.mark.parametrize("isolate", [False, True], ids=["plain", "isolated"])


def shell(client, script, **options):
    return output(client, ["sh", "-c", script], ro=["/usr", "/proc"], **options)


@both_ways
def test_it_has_what_it_was_given_and_nothing_else(client, trees, isolate):
    ours, theirs = socket.socketpair()
    script = "ls /proc/$$/fd; readlink /proc/$$/fd/0; env; ulimit -Hn; echo hello >&9; exit 3"
    options = {"env": {"NAME": "a=b"}, "cwd": trees.no, "limits": {"nofile": 64}, "fds": {9: theirs}}
    with ours, theirs:
        status, text = shell(client, script, isolate=isolate, **options)
        assert ours.recv(9) == b"hello\n"
    assert (status, text.split()) == (3, ["0", "1", "2", "9", "/dev/null", "NAME=a=b", f"PWD={trees.no}", "64"])


def test_descriptors_get_their_numbers_whatever_those_are(client):
    pipes = {number: os.pipe() for number in (*range(3, 40), 1023)}
    script = f"for n in {' '.join(map(str, pipes))}; do echo $n >&$n; done"
    assert client.spawn(["bash", "-c", script], fds={number: ends[1] for number, ends in pipes.items()}).wait() == 0
    for number, (reader, writer) in pipes.items():
        os.close(writer)
        with open(reader) as pipe:
            assert pipe.read() == f"{number}\n"


@both_ways
def test_the_pid_is_the_workers_and_it_has_no_capability_or_ignored_signal(client, isolate):
    worker = client.spawn(["sleep", "300"], isolate=isolate)
    status = status_of(worker.pid)
    assert (status["Name"], status["Seccomp"], status["NoNewPrivs"]) == ("sleep", "2", "1")
    assert {int(status[name], 16) for name in ("CapPrm", "CapEff", "CapAmb", "SigIgn", "SigBlk")} == {0}
    assert (os.readlink(f"/proc/{worker.pid}/ns/pid") != os.readlink("/proc/self/ns/pid")) == isolate
    assert worker.poll() is None
    with pytest.raises(subprocess.TimeoutExpired):
        worker.wait(0.01)
    worker.terminate()
    assert worker.wait() == worker.poll() == worker.returncode == -signal.SIGTERM
    worker.kill()


def test_a_pty_becomes_the_controlling_terminal(client):
    master, slave = os.openpty()
    worker = client.spawn(["bash", "--norc", "-i"], ro=["/usr"], fds=dict.fromkeys((0, 1, 2), slave), isolate=True)
    os.write(master, b"sh -c 'echo $((6*7)) >/dev/tty; echo $((7*7)) >/dev/stderr; exec sleep 100'\n")
    assert "42" in read_until(master, "49")
    os.write(master, b"\x1a")
    read_until(master, "Stopped")
    os.close(slave)
    os.close(master)
    assert worker.wait() == -signal.SIGHUP


def test_new_terminals_are_private_when_isolated(client):
    script = "import os; print(os.ttyname(os.openpty()[1]))"
    options = {"ro": ["/usr"], "rw": ["/dev/ptmx", "/dev/pts"], "isolate": True}
    master, slave = os.openpty()
    assert output(client, ["/usr/bin/python3", "-c", script], **options) == (0, "/dev/pts/0\n")
    os.close(master)
    os.close(slave)


@both_ways
def test_the_end_and_the_time_out_take_all_descendants(client, isolate):
    sleep = unique_sleep()
    escape = f"setsid sh -c '{sleep} & {sleep}' &"
    assert shell(client, f"{escape} sleep 0.1", isolate=isolate)[0] == 0
    assert not running(sleep)
    worker = client.spawn(["sh", "-c", f"{escape} {sleep}"], ro=["/usr"], timeout=0.3, isolate=isolate)
    assert (worker.wait(), worker.timed_out) == (-signal.SIGKILL, True)
    assert not running(sleep)


@pytest.mark.parametrize("embedded", [False, True], ids=["shared", "embedded"])
def test_a_worker_dies_with_its_caller_unless_detached(services, monkeypatch, embedded):
    if embedded:
        monkeypatch.delenv("CAGEWORK_DIR")
    sleep = unique_sleep()
    script = """
        import os, sys, cagework
        client = cagework.connect()
        for isolate in (False, True):
            client.spawn(["sh", "-c", f"setsid {sys.argv[1]} & wait"], ro=["/usr"], isolate=isolate)
            print(client.spawn(["sleep", "300"], detach=True, isolate=isolate).pid, flush=True)
        os.kill(os.getpid(), 9)
    """
    detached = [int(pid) for pid in python(script, sleep).stdout.split()]
    eventually(lambda: not running(sleep))
    time.sleep(0.1)
    assert [alive(pid) for pid in detached] == [True, True]
    for pid in detached:
        os.kill(pid, signal.SIGKILL)


def test_a_worker_dies_with_the_launcher_and_waiting_says_so(monkeypatch):
    with up("--only", "cage", "--only", "policy") as instance:
        monkeypatch.setenv("CAGEWORK_DIR", instance.directory)
        with cagework.connect() as client:
            worker = client.spawn(["sleep", "300"])
            os.kill(instance.pid_of("launcher"), signal.SIGKILL)
            with pytest.raises(cagework.Unavailable):
                worker.wait()
            eventually(lambda: not alive(worker.pid))


def test_many_threads_get_each_their_own_worker(client):
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda n: output(client, ["echo", str(n)], isolate=bool(n % 2)), range(48)))
    assert found == [(0, f"{n}\n") for n in range(48)]


def test_a_directory_that_is_handed_over_leads_to_nothing_writable(client, probe, trees):
    folder = os.open(trees.rw, os.O_PATH)
    options = {"rw": [trees.rw], "fds": {5: folder}}
    found = [client.spawn([probe, "fchmodat", "5", path], **options).wait() for path in ("file", "../no/file")]
    os.close(folder)
    assert found == [0, EROFS]


@pytest.mark.parametrize("others", [0, 300], ids=["own-ruleset", "shared-ruleset"])
def test_a_cage_made_ahead_is_never_stale(client, probe, trees, others):
    granted = [trees.ro / "file", *(trees.ro / str(number) for number in range(others))]
    for path in granted:
        path.touch()
    time.sleep(0.06)  # So that the directory's time is trusted.
    policy = client.resolve_profile(ro=granted, rw=[trees.rw], programs=[probe])

    def attempt(*words):
        return client.spawn([probe, *words], resolved=policy, isolate=True).wait()

    def warm_up():
        assert [attempt("read", granted[0]) for _ in range(5)] == [0] * 5
        time.sleep(0.2)

    warm_up()
    granted[0].rename(trees.no / "moved")
    granted[0].touch()
    assert (attempt("read", trees.no / "moved"), attempt("read", granted[0])) == (EACCES, 0)
    warm_up()
    trees.rw.rename(trees.no / "tree")
    trees.rw.mkdir()
    assert (attempt("chmod", trees.no / "tree"), attempt("chmod", trees.rw)) == (EROFS, 0)


def test_a_cage_made_ahead_sees_a_later_mount(probe, trees):
    script = """
        import subprocess, sys, time, cagework
        probe, tree = sys.argv[1:]
        with cagework.connect() as client:
            policy = client.resolve_profile(ro=["/opt"], programs=[probe])
            print(*(client.spawn([probe, "read", tree + "/file"], resolved=policy).wait() for _ in range(4)))
            time.sleep(0.2)
            subprocess.run(["mount", "-t", "tmpfs", "cover", tree], check=True)
            print(client.spawn([probe, "read", tree + "/file"], resolved=policy).wait())
    """
    result = python(script, probe, trees.ro, under=["unshare", "--mount"])
    assert result.stdout == "0 0 0 0\n2\n", result.stderr


def test_an_emptied_cage_sees_a_mount_from_its_last_workers_time(probe, trees):
    script = """
        import os, subprocess, sys, time, cagework
        probe, tree = sys.argv[1:]
        with cagework.connect() as client:
            options = {"resolved": client.resolve_profile(ro=["/opt"], programs=[probe, "/bin/cat"]), "isolate": True}
            reader, writer = os.pipe()
            shown, output = os.pipe()
            first = client.spawn(["/bin/cat", tree + "/file", "-"], fds={0: reader, 1: output}, **options)
            assert os.read(shown, 2) == b"ro"
            time.sleep(0.2)
            subprocess.run(["mount", "-t", "tmpfs", "cover", tree], check=True)
            os.close(writer)
            print(first.wait())
            time.sleep(0.2)
            print(client.spawn([probe, "read", tree + "/file"], **options).wait())
    """
    result = python(script, probe, trees.ro, under=["unshare", "--mount"])
    assert result.stdout == "0\n2\n", result.stderr


def test_a_shared_ruleset_does_not_keep_one_workers_output_file(client, probe, trees):
    granted = [trees.ro / str(number) for number in range(300)]
    for path in granted:
        path.touch()
    with open(trees.no / "file", "r+") as file:
        assert client.spawn([probe, "read", file.name], ro=granted, fds={1: file}).wait() == 0
        assert client.spawn([probe, "read", file.name], ro=granted).wait() == EACCES


def test_a_granted_path_that_became_a_symlink_is_refused(client, probe, trees):
    policy = client.resolve_profile(rw=[trees.rw / "file"], programs=[probe])
    assert client.spawn([probe, "write", trees.rw / "file"], resolved=policy).wait() == 0
    trees.rw.rename(trees.ro / "away")
    trees.rw.symlink_to(trees.no)
    with pytest.raises(cagework.BadInput, match="leads through a symlink"):
        client.spawn([probe, "write", trees.no / "file"], resolved=policy)


def test_a_named_symlink_is_followed_anew_at_each_spawn(client, probe, trees):
    (current := trees.rw / "current").symlink_to(trees.ro)
    assert client.spawn([probe, "read", trees.ro / "file"], ro=[current]).wait() == 0
    current.unlink()
    current.symlink_to(trees.no)
    assert client.spawn([probe, "read", trees.ro / "file"], ro=[current]).wait() == EACCES


def test_the_opt_out_is_uncaged_and_marked(client, probe, trees, capfd):
    worker = client.spawn([probe, "read", trees.no / "file"], profile="pre-auth", unconfined="a test")
    assert (worker.wait(), worker.unconfined) == (0, "a test")
    assert 'reason "a test"' in capfd.readouterr().err
    assert client.spawn(["true"]).unconfined == ""


def test_bad_requests_get_one_line(client, trees):
    policy = client.resolve_profile(programs=["/bin/true"])
    cases = [
        ([], {}, "no command"),
        ("true", {}, "takes a list"),
        (["no-such-command"], {}, "command not found"),
        ([trees.ro / "file"], {}, "Permission denied"),
        (["false"], {"resolved": policy}, "Permission denied"),
        (["true", "a\0b"], {}, "NUL"),
        (["true"], {"env": {"a=b": "c"}}, "cannot hold"),
        (["true"], {"cwd": "/no/such/directory"}, "working directory"),
        (["true"], {"timeout": float("inf")}, "time-out"),
        (["true"], {"timeout": 0}, "time-out"),
        (["true"], {"fds": {1024: 1}}, "at most 1023"),
        (["true"], {"fds": {3: 9999}}, "not open"),
        (["true"], {"fds": dict.fromkeys(range(65), 1)}, "1 to 64"),
        (["true"], {"unconfined": ""}, "needs a reason"),
        (["true"], {"network": "all"}, "unknown network"),
        (["true"], {"resolved": policy, "ro": ["/usr"]}, "whole policy"),
        (["true"], {"resolved": policy._replace(syscalls=())}, "allows no system call"),
        (["true"], {"resolved": policy._replace(grants=(Grant(Access.RO, (b"/usr/..",)),))}, "not a resolved"),
    ]
    for command, options, message in cases:
        with pytest.raises(cagework.BadInput, match=message):
            client.spawn(command, **options)
    with pytest.raises(cagework.Refused, match="may not run workers as"):
        client.spawn(["true"], user="nobody")


def test_a_path_through_proc_self_does_not_grant_the_policy_services_own_files(client, tmp_path):
    (lines := tmp_path / "lines.policy").write_text("ro /proc/self\nrw /dev/stderr\nro /proc/cpuinfo\n")
    (tmp_path / "link").symlink_to("/proc/thread-self/root/etc")

    def granted(**options):
        return {path for grant in client.resolve_profile(**options).grants for path in grant.paths}

    asked = granted(policy=[lines], ro=[tmp_path / "link", "/proc/meminfo"], rw=["/dev/fd/2"])
    assert asked - granted() == {b"/proc/cpuinfo", b"/proc/meminfo"}
    assert output(client, ["sh", "-c", "echo said >/dev/stderr"], policy=[lines]) == (0, "said\n")
