"""Finding, starting and stopping the services."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import cagework as library
from cagework_core.rpc import stub
from tests.support.builds import write
from tests.support.command import cagework
from tests.support.instance import up
from tests.support.processes import children, eventually, running


def test_up_makes_a_private_directory_and_ends_cleanly(tmp_path, src):
    directory = tmp_path / ("a name too long for a socket " * 5)
    with up(directory=directory) as instance:
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
        services = children(instance.process.pid)
        assert len(services) == 4
        assert cagework("check", "--", "true", env=instance.env | {"TMPDIR": "/proc"}).returncode == 0
        second = cagework("up", "--dir", directory, "--only", "reader")
        assert (second.returncode, "already" in second.stderr) == (2, True)
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert instance.process.returncode == 0
    assert not any(Path(f"/proc/{pid}").exists() for pid in services)
    assert not os.listdir(directory)


def test_up_ends_on_a_signal_that_interrupts_no_wait(tmp_path):
    """So it is with one that comes just before the wait begins. Here another thread takes it."""
    script = """if True:
        import signal, sys, threading, time
        from cagework.cli.main import main

        def stop():
            sys.stdin.read()
            time.sleep(0.2)
            signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

        signal.alarm(30)
        threading.Thread(target=stop).start()
        main()
    """
    command = [sys.executable, "-c", script, "up", "--dir", tmp_path, "--only", "verdict"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
    assert process.returncode == 0


def test_up_does_not_take_over_a_directory_in_use(tmp_path):
    write(tmp_path / "shared/notes", "").parent.chmod(0o755)
    assert cagework("up", "--dir", tmp_path / "shared").returncode == 2
    assert stat.S_IMODE((tmp_path / "shared").stat().st_mode) == 0o755


def test_the_services_end_with_a_killed_up():
    with up() as instance:
        assert running(f"_svc --dir {instance.directory}")
        instance.process.send_signal(signal.SIGKILL)
        eventually(lambda: not running(f"_svc --dir {instance.directory}"))


def test_only_the_missing_services_are_started_and_they_end_with_the_client(src, monkeypatch):
    with up("--only", "reader", "--only", "policy") as instance:
        monkeypatch.setenv("CAGEWORK_DIR", instance.directory)
        before = set(children(os.getpid()))
        with library.connect() as client:
            assert client.check(["true"]).verdict == "hermetic"
            started = [Path(f"/proc/{pid}/cmdline").read_text() for pid in set(children(os.getpid())) - before]
        assert sorted(word for line in started for word in line.split("\0") if "_svc" in word) == [
            "cage_svc",
            "verdict_svc",
        ]
        assert set(children(os.getpid())) == before
    with pytest.raises(library.Unavailable, match="closed"):
        client.check(["true"])


@pytest.mark.parametrize("name", ["policy", "cage", "verdict"])
def test_a_service_of_an_earlier_release_is_refused(src, monkeypatch, name):
    major, minor, _ = library.__version__.split(".")
    with up() as instance:
        monkeypatch.setenv("CAGEWORK_DIR", instance.directory)
        for version in ("0.0.1", f"{major}.{minor}.99"):
            monkeypatch.setattr(stub, "__version__", version)
            with library.connect() as client:
                assert client.check(["true"]).verdict == "hermetic"
        with library.connect() as client:
            client.check(["true"])
            client.services.forget(client.services.stub(name))
            monkeypatch.setattr(stub, "__version__", f"{major}.{int(minor) + 10}.0")
            with pytest.raises(library.Unsupported, match=f"the {name} service .* older than"):
                client.check(["true"])
            if name != "verdict":
                with pytest.raises(library.Unsupported, match=f"the {name} service .* older than"):
                    client.spawn(["/bin/true"])


def test_an_earlier_release_that_takes_a_services_place_is_refused_and_gets_no_descriptor(tmp_path, monkeypatch):
    monkeypatch.setenv("CAGEWORK_DIR", str(directory := tmp_path / "instance"))
    ours, theirs = os.pipe2(os.O_NONBLOCK)
    with library.connect() as client, open(ours, "rb", buffering=0) as pipe:
        with up("--only", "cage", directory=directory):
            assert client.spawn(["/bin/true"]).wait() == 0
        monkeypatch.setattr(stub, "__version__", "99.0.0")
        with up("--only", "cage", directory=directory):
            with pytest.raises(library.Unsupported, match=r"the cage service .* older than"):
                client.spawn(["/bin/true"], fds={1: theirs})
            assert pipe.read(1) is None
            os.close(theirs)
            assert pipe.read(1) == b""


def test_the_launcher_has_one_thread_no_grpc_and_three_capabilities(instance):
    launcher, service = (Path(f"/proc/{instance.pid_of(name)}") for name in ("launcher", "cage_svc"))
    assert "cygrpc" in (service / "maps").read_text()
    assert "cygrpc" not in (launcher / "maps").read_text()
    assert "Threads:\t1\n" in (launcher / "status").read_text()
    assert f"CapPrm:\t{1 << 6 | 1 << 7 | 1 << 31:016x}\n" in (launcher / "status").read_text()
    assert f"CapPrm:\t{0:016x}\n" in (service / "status").read_text()


def test_a_string_for_a_list_is_refused(client, src):
    with pytest.raises(library.BadInput, match="list"):
        client.check("make all")
    with pytest.raises(library.BadInput, match="list"):
        client.check(["make"], deps="make")
