"""A worker that could call the cage service could ask for a process with no cage."""

from errno import EACCES, EBUSY, ENOENT
from pathlib import Path

import pytest

import cagework
from tests.support import command
from tests.support.instance import up
from tests.support.ordinary_user import UID, OrdinaryUser


@pytest.fixture(scope="module")
def below(tmp_path_factory):
    """An instance two levels below a directory that workers are granted."""
    top = tmp_path_factory.mktemp("top")
    with up("--only", "cage", "--only", "policy", directory=top / "run/sockets") as instance:
        yield top, instance


@pytest.mark.parametrize("way", ["spawn", "isolated", "no-metadata", "exec"])
def test_an_instance_is_reached_only_by_a_grant_that_names_it(below, probe, monkeypatch, tmp_path, way):
    top, instance = below
    monkeypatch.setenv("CAGEWORK_DIR", instance.directory)
    (lines := tmp_path / "lines").write_text("syscall errno EPERM @metadata" if way == "no-metadata" else "")

    def attempt(granted, *words):
        if way == "exec":
            return command.cagework("exec", "--rw", granted, "--", probe, *words).returncode
        return client.spawn([probe, *words], rw=[granted], policy=[lines], isolate=way == "isolated").wait()

    with cagework.connect() as client:
        socket = top / "run/sockets/cage.sock"
        assert [attempt(granted, "unix", socket) for granted in (instance.directory, top, "/")] == [0, ENOENT, ENOENT]
        assert attempt(top, "rename", top / "run", top / "moved") == EBUSY
        assert attempt(top, "create", top / "run/file") == 0


PRIVATE = """
import os, socket, sys, cagework

def show(path):
    print(client.spawn([sys.argv[1], "unix", path], rw=["/"]).wait())

with cagework.connect() as client, socket.create_server("control", family=socket.AF_UNIX):
    show(os.path.abspath("control"))
    path = client.services.stub("cage").path
    show(path)
    show(path.replace("self", str(os.getpid())))
    print(*os.listdir(os.environ["TMPDIR"]))

    ours, theirs = socket.socketpair()
    for options in ({"profile": "pre-auth"}, {"profile": "sftp-worker"}, {}, {"isolate": True}):
        print(client.spawn(["id", "-u"], fds={1: theirs}, **options).wait(), ours.recv(99).decode())
    worker = client.spawn(["sleep", "300"], isolate=True)
    print(worker.poll(), worker.kill() or worker.wait())
"""


def test_an_ordinary_user_spawns_through_private_services_that_no_worker_reaches(outside, probe):
    user = OrdinaryUser(outside / "home")
    (program := outside / "probe").write_bytes(Path(probe).read_bytes())
    program.chmod(0o755)
    result = user.python("-c", PRIVATE, program, env={"TMPDIR": str(user.home / "src")})
    expected = [0, ENOENT, EACCES, "control", *[0, UID] * 4, None, -9]
    assert result.stdout.split() == list(map(str, expected)), result.stderr
