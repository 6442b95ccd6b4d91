"""A build changes nothing outside --out."""

import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from tests.load.leftovers import processes_with
from tests.support.builds import write
from tests.support.command import CAGEWORK, cagework
from tests.support.processes import eventually, running
from tests.workers.helpers import python


def snapshot(*paths):
    found = [file for path in map(Path, paths) for file in (path, *path.rglob("*"))]
    return {file: ((status := file.lstat()).st_mode, status.st_size, status.st_ctime_ns) for file in found}


def test_sources_are_a_private_copy_with_their_times(shell, src):
    os.utime(write(src / "sub/a", "old", 0o444), (1000, 2000))
    os.utime(src / "sub", (1000, 3000))
    (src / "link").symlink_to("sub/a")
    before = snapshot(src)
    found = shell("stat -c %Y sub/a sub; echo new >link; cat sub/a; rm -r sub; touch b")
    assert (found.verdict, shell.log) == ("hermetic", "2000\n3000\nnew\n")
    assert snapshot(src) == before


def test_no_mode_or_time_of_the_host_changes(shell, outside, tmp_path):
    files = [write(outside / "a", "a", 0o666), write(tmp_path / "named/b", "b", 0o666)]
    for file in files:
        os.chown(file, 65534, 65534)  # The build's own uid on the host, so that Unix permissions stop nothing.
    before, device = snapshot(outside, files[1]), os.stat("/dev/full")
    script = f"for f in {files[0]} {files[1]} /dev/full; do chmod 600 $f || true; touch -c -d @5 $f || true; done"
    shell(f"{script} 2>/dev/null; stat -c %a.%Y {files[0]}", f"ro {outside}", f"ro {files[1]}")
    assert shell.log == "600.5\n"  # It did change its own view.
    assert snapshot(outside, files[1]) == before
    assert (os.stat("/dev/full").st_mode, os.stat("/dev/full").st_ctime_ns) == (device.st_mode, device.st_ctime_ns)


def test_what_a_policy_makes_writable_is_a_copy(shell, outside, tmp_path):
    places = [write(outside / "dir/a", "old").parent, write(tmp_path / "dir/a", "old").parent]
    single = write(outside / "single", "old")
    before = snapshot(outside, places[1])
    script = f"for d in {places[0]} {places[1]}; do echo new >$d/a; touch $d/b; cat $d/a; done; echo new >>{single}"
    found = shell(f"{script}; cat {single}", *(f"rw {path}" for path in (*places, single)))
    assert (found.verdict, shell.log) == ("hermetic", "new\nnew\noldnew\n")
    assert snapshot(outside, places[1]) == before


def test_a_build_started_by_root_is_nobody_on_the_host(client, src):
    seen = []

    def look(_):
        (pid,) = eventually(lambda: running("^sleep 987653"))
        seen.append(Path(f"/proc/{pid}/status").read_text())
        os.kill(pid, signal.SIGKILL)

    client.check(["sh", "-c", "echo; exec sleep 987653"], output=look)
    assert "Uid:\t65534\t65534\t65534\t65534\nGid:\t65534\t65534\t65534\t65534" in seen[0]
    assert "Groups:\t \n" in seen[0]


def test_out_is_handed_over_without_set_id_bits_or_special_files(shell, tmp_path):
    out = tmp_path / "new/out"
    script = "cd /out; echo a >a; chmod 6755 a; ln a b; mkfifo fifo; ln -s /etc/passwd l; mkdir -m 0 d; ls -l a"
    found = shell(script, out=out)
    assert shell.log.startswith("-rwsr-sr-x")
    assert sorted(os.listdir(out)) == ["a", "b", "d", "l"]
    assert (stat.S_IMODE((out / "a").stat().st_mode), (out / "a").stat().st_uid) == (0o755, os.getuid())
    assert (out / "a").samefile(out / "b")
    assert os.readlink(out / "l") == "/etc/passwd"
    assert any("fifo" in note for note in found.notes)


def test_an_out_that_holds_files_is_refused_and_kept(services, src, tmp_path):
    precious = write(tmp_path / "out/precious", "mine")
    result = cagework("check", "--out", precious.parent, "--", "sh", "-c", "echo ran; echo >/out/precious")
    assert result.returncode == 2
    assert result.stderr == f"cagework: --out {precious.parent} is not empty. Remove it, or name another directory\n"
    assert precious.read_text() == "mine"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("embedded", [True, False])
def test_nothing_outlives_a_killed_client(request, src, tmp_path, embedded, number):
    if not embedded:
        request.getfixturevalue("services")
    (scratch := tmp_path / "scratch").mkdir()
    mounts = Path("/proc/self/mountinfo").read_text()
    command = [*CAGEWORK, "check", "--", "sh", "-c", 'setsid sleep "98765$0" & echo; wait', "4"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        process.stderr.readline()
        eventually(lambda: running("sleep 987654"))
        assert bool(processes_with(f"TMPDIR={scratch}").keys() - {process.pid}) == embedded
        process.send_signal(number)
        assert process.stderr.read() == b""
    eventually(lambda: not (running("sleep 987654") or processes_with(f"TMPDIR={scratch}") or os.listdir(scratch)))
    assert Path("/proc/self/mountinfo").read_text() == mounts


@pytest.mark.parametrize(("launcher_lasts", "printed"), [(0, ""), (1, "ran\n")], ids=["dies", "control"])
def test_a_supervisor_that_is_slow_to_start_does_not_outlive_its_launcher(launcher_lasts, printed):
    script = """
        import os, socket, sys, time
        from cage_svc.launcher.supervisor import start_supervisor
        from cagework_core.linux import process

        tie = process.set_parent_death_signal
        process.set_parent_death_signal = lambda number: (time.sleep(0.1), tie(number))
        pause = 0 if (lasts := int(sys.argv[1])) else 10
        pid = start_supervisor(None, socket.socketpair()[0], [], lambda: time.sleep(pause) or print("ran", flush=True))
        if lasts:
            os.waitpid(pid, 0)
        os._exit(0)
    """
    result = python(script, launcher_lasts)
    assert (result.stdout, result.stderr) == (printed, "")
