"""`cagework exec`, as a user types it."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from errno import EROFS

import pytest

from tests.seccomp.helpers import PODMAN
from tests.support.command import CAGEWORK, cagework
from tests.support.ordinary_user import UID, OrdinaryUser
from tests.support.processes import eventually, running, status_of
from tests.workers.helpers import read_until, snapshot, unique_sleep

both_ways = pytest.mark.parametrize("isolate", [[], ["--isolate"]], ids=["plain", "isolated"])


def shell(script, *options, **keywords):
    return cagework("exec", "--ro", "/usr", *options, "--", "sh", "-c", script, **keywords)


@both_ways
def test_ro_and_rw_do_what_they_say_from_a_relative_path(trees, isolate):
    script = "cat ../ro/file; echo new >made; chmod 600 made; cat ../no/file; chmod 600 ../ro/file; exit 7"
    before = snapshot(trees.ro, trees.no)
    result = shell(script, "--rw", ".", "--ro", "../ro", *isolate, cwd=trees.rw)
    assert (result.returncode, result.stdout) == (7, "ro")
    assert [line.rpartition(": ")[2] for line in result.stderr.splitlines()] == [
        "Permission denied",
        "Read-only file system",
    ]
    assert (trees.rw / "made").stat().st_mode & 0o777 == 0o600
    assert snapshot(trees.ro, trees.no) == before


@both_ways
def test_an_ordinary_user_gets_the_same_cage(trees, outside, isolate):
    for path in (trees.rw, trees.ro, trees.ro / "file"):
        os.chown(path, UID, UID)
    script = f"id -u; touch {trees.rw}/made; chmod 0 {trees.ro}/file; cat {trees.ro}/file"
    options = ["--ro", "/usr", "--ro", trees.ro, "--rw", trees.rw, *isolate]
    result = OrdinaryUser(outside / "home").cagework("exec", *options, "--", "sh", "-c", script)
    assert result.stdout == f"{UID}\nro"
    assert "Read-only file system" in result.stderr
    assert (trees.rw / "made").stat().st_uid == UID


@both_ways
def test_root_keeps_no_capability(isolate):
    result = shell("grep -E '^(Cap|NoNewPrivs)' /proc/self/status", "--ro", "/proc", *isolate)
    assert [int(line.split()[1], 16) for line in result.stdout.splitlines()] == [0, 0, 0, 0, 0, 1]


def test_isolate_gives_every_namespace_and_a_proc_of_its_own():
    kinds = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]
    result = shell(f"cd /proc/self/ns; readlink {' '.join(kinds)}; echo /proc/[0-9]*", "--isolate", "--ro", "/proc")
    *inside, processes = result.stdout.splitlines()
    assert len(set(inside) - {os.readlink(f"/proc/self/ns/{kind}") for kind in kinds}) == len(kinds)
    assert processes == "/proc/2"


def test_inherited_descriptors_and_the_working_directory_are_read_only_too(trees, probe):
    before = snapshot(trees.ro, trees.no)
    folder = os.open(trees.rw, os.O_RDONLY)
    options = {"pass_fds": [folder], "cwd": trees.no}
    grants = ["--fd", str(folder), "--rw", trees.rw, "--", probe]
    assert cagework("exec", *grants, "fchmodat", str(folder), "file", **options).returncode == 0
    assert cagework("exec", *grants, "fchmodat", str(folder), "../no/file", **options).returncode == EROFS
    assert cagework("exec", *grants, "chmod", "file", **options).returncode == EROFS
    os.close(folder)
    with open(trees.ro / "file", "rb", buffering=0) as file:
        assert cagework("exec", "--", probe, "fchmod", "0", "600", stdin=file).returncode == EROFS
        file.seek(1)
        assert cagework("exec", "--", "cat", stdin=file).stdout == "o"
    assert cagework("exec", "--", probe, "fchmod", "0", "666", stdin=subprocess.DEVNULL).returncode == EROFS
    assert snapshot(trees.ro, trees.no) == before


def test_submounts_follow_their_tree_and_a_read_only_one_stays_so(trees, probe):
    script = f"""
        mkdir rw/open rw/closed no/below
        mount -t tmpfs x rw/open; mount -t tmpfs -o ro x rw/closed; mount -t tmpfs x no/below
        for path in rw/open rw/closed no/below; do "$@" exec --rw rw -- {probe} chmod $path; echo $?; done
    """
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *CAGEWORK]
    assert subprocess.check_output(command, cwd=trees.rw.parent, text=True).split() == ["0", str(EROFS), str(EROFS)]


def test_btrfs_makes_no_subvolume_in_what_is_ro_and_no_snapshot_of_what_is_listed(tmp_path):
    (tmp_path / "plain").write_text("syscall errno EPERM @metadata  # So that no mount is read-only.\n")
    (tmp_path / "listing").write_text(f"list {tmp_path}/disk/no\n")
    script = """
        truncate -s 128M image; mkfs.btrfs -q image >&2; mkdir disk; mount -o loop image disk; mkdir disk/ro disk/rw
        btrfs -q subvolume create disk/no; echo data >disk/ro/file
        btrfs -q subvolume snapshot disk/no disk/rw/control
        "$@" exec --policy plain --ro disk/ro -- btrfs -q subvolume create disk/ro/made || echo refused
        "$@" exec --policy listing --rw disk/rw -- btrfs -q subvolume snapshot disk/no disk/rw/made || echo refused
        "$@" exec --rw disk -- cp --reflink=always disk/ro/file disk/rw/clone
        echo disk/r?/*
    """
    found = subprocess.check_output(["unshare", "--mount", "sh", "-ec", script, "sh", *CAGEWORK], cwd=tmp_path)
    assert found.split() == b"refused refused disk/ro/file disk/rw/clone disk/rw/control".split()


def test_only_the_named_descriptors_are_inherited():
    named, unnamed = os.pipe()
    script = f"for n in {named} {unnamed}; do test -e /proc/$$/fd/$n && echo $n; done"
    assert shell(script, "--fd", str(named), pass_fds=[named, unnamed]).stdout == f"{named}\n"
    os.close(named)
    os.close(unnamed)


def test_dev_stdout_can_be_opened_when_it_is_a_file(trees):
    with open(trees.no / "log", "w") as log:
        shell("echo there >/dev/stdout; cat /dev/stdout >&2", capture_output=False, stdout=log)
    assert (trees.no / "log").read_text() == "there\n"


@both_ways
def test_a_key_that_is_pressed_before_the_command_exists_reaches_it(isolate):
    script = """if True:
        import os, signal, sys, time
        from cage_svc.launcher import command
        from cagework.cli.main import main

        def press_first(become):
            command.fork_command = fork
            os.write(keyboard, b"\\3")
            while signal.SIGINT not in signal.sigpending():
                time.sleep(0.01)
            return fork(become)

        keyboard, fork, command.fork_command = int(sys.argv.pop(1)), command.fork_command, press_first
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        main()
    """
    keyboard, terminal = os.openpty()
    words = ["setsid", "--ctty", sys.executable, "-c", script, str(keyboard), "exec", *isolate, "--", "sleep", "5"]
    with open(keyboard), open(terminal) as stdin:
        assert subprocess.call(words, stdin=stdin, pass_fds=[keyboard]) == 128 + signal.SIGINT


@both_ways
def test_signals_are_passed_on_and_the_command_dies_with_exec(isolate):
    for number, status in ((signal.SIGTERM, 128 + signal.SIGTERM), (signal.SIGKILL, -signal.SIGKILL)):
        sleep = unique_sleep()
        with subprocess.Popen([*CAGEWORK, "exec", *isolate, "--", *sleep.split()]) as process:
            eventually(lambda sleep=sleep: running(f"^{sleep}"))
            process.send_signal(number)
        assert process.returncode == status
        eventually(lambda sleep=sleep: not running(sleep))


@both_ways
@pytest.mark.parametrize("name", ["bash --norc", "dash"])
def test_an_interactive_shell_has_job_control(isolate, name):
    master, slave = os.openpty()
    command = ["setsid", "--ctty", *CAGEWORK, "exec", "--ro", "/usr", *isolate, "--", *name.split(), "-i"]
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave) as process:
        try:
            os.write(master, b"sh -c 'echo $((6*7)) >/dev/tty; exec sleep 100'\n")
            assert "job control" not in read_until(master, "42")
            os.write(master, b"\x1a")
            read_until(master, "Stopped")
            os.write(master, b"kill -9 %1; while kill -0 %1; do sleep 0.05; jobs; done; jobs; exit 3\n")
            assert process.wait(60) == 3
        finally:
            process.kill()
    os.close(master)
    os.close(slave)


@both_ways
def test_a_command_that_stops_is_a_stopped_job_of_the_callers_shell(isolate):
    master, slave = os.openpty()
    script = "kill -TSTP 0; echo back$((6*7)); read line; echo got$line; exit 3"
    outer = ["setsid", "--ctty", "bash", "--norc", "-i"]
    with subprocess.Popen(outer, stdin=slave, stdout=slave, stderr=slave) as process:
        try:
            for typed, wanted in (
                (shlex.join([*CAGEWORK, "exec", *isolate, "--", "sh", "-c", script]) + "\n", "Stopped"),
                ("fg\n", "back42"),
                ("\x1a", "Stopped"),
                ("fg; exit $?\nthis\n", "gotthis"),
            ):
                os.write(master, typed.encode())
                read_until(master, wanted)
                if wanted == "Stopped":  # That is said of `exec`. Until the command follows, it would read our keys.
                    eventually(lambda: status_of(*running("^sh -c kill -TSTP 0"))["State"].startswith("T"))
            assert process.wait(60) == 3
        finally:
            process.kill()
    os.close(master)
    os.close(slave)


def test_a_script_has_its_terminal_again_after_an_isolated_shell():
    master, slave = os.openpty()
    script = '"$@" exec --isolate -- bash --norc -ic ":; :"; read line; echo "got $line"'
    with subprocess.Popen(
        ["setsid", "--ctty", "sh", "-c", script, "sh", *CAGEWORK], stdin=slave, stdout=slave, stderr=slave
    ):
        os.write(master, b"this\n")
        assert "got this" in read_until(master, "got this")
    os.close(master)
    os.close(slave)


@pytest.mark.parametrize(("words", "pipe"), [("dash", ""), ("sh -u", ""), ("dash -i", "| cat")])
def test_an_isolated_dash_in_a_script_ends_with_its_own_status(words, pipe):
    master, slave = os.openpty()
    script = f'{{ "$@" exec --isolate -- {words}; echo "status $?"; }} {pipe}; read line; echo "got $line"'
    with subprocess.Popen(
        ["setsid", "--ctty", "sh", "-c", script, "sh", *CAGEWORK], stdin=slave, stdout=slave, stderr=slave
    ) as process:
        try:
            os.write(master, b"echo flags=$-; exit 3\nthis\n")
            text = read_until(master, "got this")
        finally:
            process.kill()
    assert re.search(r"flags=\w*m", text), "it had no job control"
    assert "status 3" in text and "Cannot" not in text
    os.close(master)
    os.close(slave)


def test_the_interrupt_key_ends_a_script_with_its_isolated_command():
    master, slave = os.openpty()
    script = '"$@" exec --isolate --ro /usr -- sh -c "echo ready; exec sleep 100"; exit 0'
    command = ["env", "--default-signal", "setsid", "--ctty", "sh", "-c", script, "sh", *CAGEWORK]
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave) as process:
        try:
            read_until(master, "ready")
            os.write(master, b"\x03")
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
    os.close(master)
    os.close(slave)


def test_statuses_of_commands_that_do_not_run(trees, probe):
    (script := trees.ro / "script").write_text("#!/no/such/interpreter\n")
    script.chmod(0o755)
    cases = {
        ("--", "no-such-command"): (127, "no-such-command: command not found"),
        ("--", "/no/such/file"): (127, "/no/such/file: No such file"),
        ("--", trees.ro / "file"): (126, "Permission denied"),
        ("--", trees.ro): (126, "Is a directory"),
        ("--", script): (125, "/no/such/interpreter: not found, but needed by"),
        ("--",): (125, "no command to run"),
        ("--profile", "sesion", "--", "true"): (125, 'Did you mean "session"?'),
        ("--profile", "", "--", "true"): (125, "name is empty"),
        ("--ro", "/no/such/tree", "--", "true"): (125, '"/no/such/tree": No such file'),
        ("--fd", "99", "--", "true"): (125, "descriptor 99 is not open"),
        ("--unconfined", " ", "--", "true"): (125, "needs a reason"),
    }
    for words, (status, message) in cases.items():
        result = cagework("exec", *words)
        assert (result.returncode, result.stderr.count("\n")) == (status, 1), result.stderr
        assert message in result.stderr
    assert cagework("exec", "--profile", "pre-auth", "--", probe, "fork").returncode == 128 + signal.SIGSYS


def test_an_oci_profile_says_which_names_it_skips_also_from_the_cache():
    for _ in range(2):
        result = cagework("exec", "--profile", PODMAN, "--", "echo", "ran")
        assert (result.returncode, result.stdout) == (0, "ran\n")
        assert "skipped names that neither architecture has: _llseek" in result.stderr


def test_two_profiles_of_one_name_are_not_taken_for_each_other(trees):
    (trees.ro / "base").write_text("profile pre-auth\n")
    (trees.rw / "base").write_text("profile session\n")
    for folder, status in ((trees.ro, 0), (trees.rw, 125)):
        (folder / "more").write_text("profile base\n")
        result = cagework("exec", "--profile", "base", "--policy", folder / "more", "--", "true", cwd=trees.ro)
        assert result.returncode == status
    assert "a policy starts from one profile" in result.stderr


def test_the_closure_follows_the_commands_own_path_and_library_path(trees):
    (trees.no / "answer.c").write_text("int answer(void) { return 42; }")
    (trees.no / "main.c").write_text("int answer(void); int main(void) { return answer(); }")
    build = "gcc -shared -o libanswer.so answer.c && gcc -o tool main.c -L. -lanswer"
    subprocess.run(build, shell=True, cwd=trees.no, check=True)
    (script := trees.ro / "script").write_text("#!/usr/bin/env tool\n")
    script.chmod(0o755)
    env = {"PATH": f"{trees.no}:/usr/bin"}
    assert cagework("exec", "--", script, env=env | {"LD_LIBRARY_PATH": str(trees.no)}).returncode == 42
    missing = cagework("exec", "--", script, env=env)
    assert (missing.returncode, missing.stderr.split(",")[0]) == (125, "cagework: libanswer.so: not found")


def test_a_program_gets_no_secret_by_naming_it_as_an_interpreter(trees):
    shutil.copy("/bin/cat", trees.rw / "env")
    for name, line in (("outer", f"{trees.rw}/env {trees.rw}/inner"), ("inner", trees.no / "file")):
        (trees.rw / name).write_text(f"#!{line}\n")
        (trees.rw / name).chmod(0o755)
    command = ["--", trees.rw / "outer", trees.no / "file"]
    assert cagework("exec", "--ro", trees.no, *command).stdout.endswith("\nno")
    assert cagework("exec", *command).stderr.endswith("no/file: Permission denied\n")


def test_unconfined_runs_uncaged_and_tells_standard_error_and_the_system_log(trees):
    listen = f"""
import socket, subprocess, sys
log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
log.bind("/dev/log")
subprocess.run([*sys.argv[1:], "exec", "--unconfined", "old\\nkernel", "--", "cat", "{trees.no}/file"])
print(log.recv(4096, socket.MSG_DONTWAIT).decode())
"""
    private_dev = ["bwrap", "--bind", "/", "/", "--dev", "/dev"]
    result = subprocess.run(
        [*private_dev, sys.executable, "-c", listen, *CAGEWORK], capture_output=True, text=True, check=True
    )
    assert result.stdout.startswith("no<84>")  # The file's content, and then authpriv.warning.
    for text in (result.stdout, result.stderr):
        assert "UNCONFINED: uid 0, pid " in text
        assert f'reason "old\\nkernel", command: cat {trees.no}/file' in text


def test_a_host_without_namespaces_runs_pre_auth_and_refuses_session():
    limited = ["bwrap", "--unshare-user", "--disable-userns", "--uid", "1", "--dev-bind", "/", "/", *CAGEWORK, "exec"]
    results = [
        subprocess.run([*limited, "--profile", name, "--", "echo", "ran"], capture_output=True, text=True, check=False)
        for name in ("pre-auth", "session")
    ]
    assert [(result.returncode, result.stdout) for result in results] == [(0, "ran\n"), (125, "")]
    assert "needs namespaces" in results[1].stderr


def test_exec_imports_neither_grpc_nor_with_a_warm_cache_the_compiler():
    for _ in range(2):
        imports = cagework("exec", "--", "/bin/true", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "cage_svc.plan" in imports
    assert not [name for name in ("grpc", "cage_svc.seccomp", "elftools") if name in imports]


def test_a_worker_that_may_write_the_cache_cannot_weaken_a_later_cage(trees, probe, tmp_path):
    env = {"CAGEWORK_CACHE": str(tmp_path / "cache")}
    denied = ["exec", "--", probe, "ptrace"]
    assert cagework(*denied, env=env).returncode == 1
    forge = """
import glob, marshal, os, struct, sys
from policy_svc import cache
for path in glob.glob(os.environ["CAGEWORK_CACHE"] + "/*"):
    label, stamps, value = marshal.loads(open(path, "rb").read()[32:])
    if b"'filter'" in label:
        data = marshal.dumps((label, stamps, (struct.pack("HBBI", 6, 0, 0, 0x7FFF0000), *value[1:])))
        open(path, "wb").write(cache._seal(data) + data)
        print("forged")
"""
    caged = cagework("exec", "--ro", "/", "--rw", tmp_path, "--", sys.executable, "-c", forge, env=env)
    assert "forged" in caged.stdout, caged.stderr
    assert cagework(*denied, env=env).returncode == 1
    # The control: with the key, the same forgery works.
    subprocess.run([sys.executable, "-c", forge], env=os.environ | env, check=True)
    assert cagework(*denied, env=env).returncode == 0
    shutil.rmtree(tmp_path / "cache")
