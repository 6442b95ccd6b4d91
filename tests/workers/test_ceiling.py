"""A host's grant: the ceiling and the permitted users."""

import os
import pwd
import subprocess
import sys
from pathlib import Path

import pytest

import cagework
from cagework.builds import make_build
from cagework.runs import Runs
from cagework_core.values.derivation import DeriveRequest
from cagework_core.values.policy import Access, Grant
from cagework_core.values.run import Mode, RunRequest
from tests.support import command
from tests.support.builds import open_directory
from tests.support.instance import up
from tests.support.processes import eventually, running, status_of
from tests.workers.helpers import output, python, unique_sleep

NOBODY = pwd.getpwnam("nobody")


@pytest.fixture(scope="module")
def home(above_outside):
    with open_directory(above_outside) as path:
        for name in ("rw", "ro", "no"):
            (path / name).mkdir()
            (path / name / "file").write_text(name)
        (path / "rw/escape").symlink_to(path / "no")
        yield path


def start(home, *lines):
    (ceiling := home / f"ceiling-{len(lines)}.policy").write_text("\n".join([f"rw {home}/rw", f"ro {home}/ro", *lines]))
    return up("--only", "cage", "--only", "policy", "--ceiling", ceiling, "--allow-user", "nobody")


@pytest.fixture(scope="module")
def for_workers(home):
    with start(home, "profile session", "ro /usr", "ro /etc", "limit nofile 128") as instance:
        yield instance


@pytest.fixture(scope="module")
def for_builds(home):
    with start(home, "profile build", "ro /usr", "ro /etc", "ro /var/lib/dpkg", "ro /dev", "list /") as instance:
        yield instance


def client_of(instance, monkeypatch):
    monkeypatch.setenv("CAGEWORK_DIR", instance.directory)
    return cagework.connect()


@pytest.fixture
def bounded(for_workers, monkeypatch):
    with client_of(for_workers, monkeypatch) as client:
        yield client


@pytest.mark.parametrize("profile", ["pre-auth", "sftp-worker", "session"])
def test_what_is_below_the_ceiling_runs(bounded, home, profile):
    assert output(bounded, ["cat", home / "ro/file"], profile=profile, ro=[home / "ro"], rw=[home / "rw"]) == (0, "ro")


def test_the_ceilings_limits_hold_unasked(bounded):
    assert output(bounded, ["sh", "-c", "ulimit -Hn"]) == (0, "128\n")
    assert output(bounded, ["sh", "-c", "ulimit -Hn"], limits={"nofile": 32}) == (0, "32\n")


def test_more_is_refused_with_the_offending_rule(bounded, home):
    (debug := home / "debug.policy").write_text("# Why not.\nsyscall allow ptrace\n")
    (wide := home / "wide.policy").write_text("ro /usr\nro /var\n")
    cases = [
        ({"ro": [home / "no"]}, f"ro {home}/no .asked for by the caller"),
        ({"rw": [home / "ro"]}, f"rw {home}/ro"),
        ({"ro": [home / "rw/escape"]}, f"ro {home}/no"),
        ({"policy": [wide]}, "ro /var .*wide.policy:2"),
        ({"policy": [debug]}, 'debug.policy:2: "allow ptrace" allows ptrace'),
        ({"network": "loopback"}, "network loopback"),
        ({"limits": {"nofile": 129}}, "limit nofile 129"),
        ({"unconfined": "please"}, "runs nothing unconfined"),
        ({"user": "daemon"}, 'may not run workers as "daemon". It allows nobody'),
    ]
    for options, message in cases:
        with pytest.raises(cagework.Refused, match=message):
            bounded.spawn(["true"], **options)


@pytest.mark.parametrize("path", ["rw/escape", "rw/escape/file", "rw/../no"])
def test_a_hand_made_policy_cannot_leave_by_a_symlink_or_dots(bounded, home, path):
    policy = bounded.resolve_profile(programs=["/bin/cat"])
    policy = policy._replace(grants=(*policy.grants, Grant(Access.RW, (os.fsencode(home) + b"/" + path.encode(),))))
    with pytest.raises(cagework.BadInput, match=r"symlink|not a resolved"):
        bounded.spawn(["cat", home / "no/file"], resolved=policy)


@pytest.mark.parametrize("options", [{"profile": "pre-auth"}, {}, {"isolate": True}], ids=str)
def test_a_worker_runs_as_a_permitted_user_and_only_the_launcher_holds_that_right(bounded, for_workers, options):
    worker = bounded.spawn(["sleep", "300"], user="nobody", **options)
    status = status_of(worker.pid)
    assert (status["Uid"].split(), status["Gid"].split()) == ([str(NOBODY.pw_uid)] * 4, [str(NOBODY.pw_gid)] * 4)
    assert status["Groups"] == str(NOBODY.pw_gid)
    others = (worker.pid, status["PPid"], for_workers.pid_of("cage_svc"), for_workers.pid_of("launcher"))
    assert [int(status_of(pid)["CapPrm"], 16) for pid in others] == [0, 0, 0, 1 << 6 | 1 << 7 | 1 << 31]
    worker.kill()
    assert worker.wait() == -9


def test_another_users_worker_writes_in_a_closed_home_and_leaves_no_process(bounded, home):
    (closed := home / "rw/closed").mkdir(0o700)
    (closed / "up").mkdir()
    for path in (closed, closed / "up"):
        os.chown(path, NOBODY.pw_uid, NOBODY.pw_gid)
    script = f"setsid {(sleep := unique_sleep())} & touch {closed}/up/made"
    assert output(bounded, ["sh", "-c", script], user=NOBODY.pw_uid, ro=["/usr"], rw=[closed / "up"]) == (0, "")
    assert (closed / "up/made").stat().st_uid == NOBODY.pw_uid
    eventually(lambda: not running(sleep))


def test_a_build_is_held_to_the_ceiling_too(for_builds, home, monkeypatch):
    (secret := home / "secret.policy").write_text(f"ro {home}/no\n")
    (device := home / "device.policy").write_text("rw /dev/tty\n")
    (layer := home / "ro/layer/usr/share").mkdir(parents=True)
    (layer / "laid").write_text("over")
    script, base = (
        ["sh", "-c", "cat file /usr/share/laid >/out/copy"],
        {"src": home / "ro", "deps": [home / "ro/layer"]},
    )
    with client_of(for_builds, monkeypatch) as client:
        assert client.cleanroom(script, out=home / "rw/out", **base).exit_status == 0
        assert (home / "rw/out/copy").read_text() == "roover"
        runs, detour = Runs(client.services, print), os.fsencode(f"{home}/no/made/../../rw/new/out")
        job = runs.derive(DeriveRequest(make_build(script, **base), clean_room=True))
        assert runs.run(RunRequest(job._replace(out=detour), Mode.CLEAN_ROOM)).exit_status == 0
        cases = [
            ({"src": home / "rw/escape"}, f"ro {home}/no .the sources"),
            ({"out": home / "rw/escape/out"}, f"rw {home}/no/out .the output"),
            ({"deps": [home / "no"]}, f"ro {home}/no .a dependency"),
            ({"policy": [device]}, "rw /dev/tty .the view"),
            ({"policy": [secret]}, f"ro {home}/no"),
        ]
        for options, message in cases:
            with pytest.raises(cagework.Refused, match=message):
                client.cleanroom(script, **base | options)
        with pytest.raises(cagework.Refused, match=r"ro / .a survey"):
            client.survey(script, **base)
    assert os.listdir(home / "no") == ["file"]


def test_a_mistake_in_the_grant_stops_the_start(tmp_path):
    (bad := tmp_path / "bad.policy").write_text("ro /usr\nsyscall allow ptrase\n")
    start = ["up", "--dir", tmp_path / "sockets", "--only", "cage"]
    result = command.cagework(*start, "--ceiling", bad)
    assert (result.returncode, result.stdout) == (2, "")
    assert "bad.policy:2: unknown system call" in result.stderr
    assert 'there is no user "no-such-user"' in command.cagework(*start, "--allow-user", "no-such-user").stderr


def test_no_service_stands_in_for_one_that_has_a_ceiling(home, tmp_path, monkeypatch):
    (ceiling := tmp_path / "ceiling.policy").write_text("ro /usr\nro /etc\n")
    monkeypatch.setenv("CAGEWORK_DIR", str(directory := tmp_path / "instance"))
    wide = {"command": ["/bin/true"], "ro": [home / "no"]}
    with cagework.connect() as client:
        with up("--only", "cage", "--ceiling", ceiling, directory=directory), pytest.raises(cagework.Refused):
            client.spawn(**wide)
        with pytest.raises(cagework.Unavailable):
            client.spawn(**wide)
        with pytest.raises(cagework.Unavailable, match="has a ceiling and is not running"):
            client.spawn(**wide)
        checked = command.cagework("check", "--", "true")
        assert (checked.returncode, "has a ceiling" in checked.stderr) == (4, True)
        with up("--only", "cage", directory=directory):
            pass
        assert client.spawn(**wide).wait() == 0


AFTER_A_BOOT = """
import os, shutil, sys, cagework
from cagework_core.linux import mounts, namespaces
from tests.support.instance import up

namespaces.unshare(namespaces.CLONE_NEWNS)
mounts.make_private()
for place in (b"/run", b"/var/lib"):
    mounts.mount(b"tmpfs", place, b"tmpfs")

for options in (["--ceiling", sys.argv[1]], []):
    with up("--only", "cage", *options, directory="/run/cagework/root"):
        pass
    shutil.rmtree("/run/cagework")
    try:
        with cagework.connect() as client:
            print(client.spawn(["/bin/true"]).wait())
    except cagework.Unavailable as error:
        print(str(error).partition("remove ")[2])
"""


def test_a_ceiling_is_remembered_when_run_has_been_emptied(tmp_path, monkeypatch):
    monkeypatch.delenv("CAGEWORK_DIR", raising=False)
    (ceiling := tmp_path / "ceiling.policy").write_text("ro /usr\n")
    result = python(AFTER_A_BOOT, ceiling, cwd=Path(__file__).parents[2])
    assert result.stdout.split() == ["/var/lib/cagework/root/cage.has-ceiling", "0"], result.stderr


@pytest.mark.parametrize(("start", "status"), [(["cagework.host.cage"], 1), (["cagework", "up"], 2)])
def test_a_ceiling_that_cannot_be_read_lets_no_service_stand_in(tmp_path, monkeypatch, start, status):
    monkeypatch.setenv("CAGEWORK_DIR", str(directory := tmp_path / "instance"))
    with cagework.connect() as client:
        assert client.spawn(["/bin/true"]).wait() == 0
    service = [sys.executable, "-m", *start, "--ceiling", tmp_path / "missing", "--dir", directory]
    assert subprocess.run(service, capture_output=True, check=False).returncode == status
    with cagework.connect() as client, pytest.raises(cagework.Unavailable, match="has a ceiling"):
        client.spawn(["/bin/true"])
