"""The profiles under the real OpenSSH, and the examples. Everything is on loopback, with keys made for the test."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.apt import CHECKOUT
from tests.support.command import CAGEWORK
from tests.support.processes import eventually
from tests.workers.helpers import read_until, snapshot

EXAMPLES = CHECKOUT / "examples/workers"
SFTP_SERVER = "/usr/lib/openssh/sftp-server"
SSH = ["ssh", "-F", "none", *("-oBatchMode=yes", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null")]


def sftp(server, lines, cwd):
    """Each line may fail. Returns one line of standard error for each that did."""
    command = ["sftp", "-q", "-b", "-", "-D", shlex.join(map(str, server))]
    batch = "".join(f"-{line}\n" for line in lines)
    result = subprocess.run(command, input=batch, cwd=cwd, capture_output=True, text=True, timeout=120, check=True)
    return result.stderr.splitlines()


def outside_lines(trees):
    return [
        f"get {trees.no}/file stolen",
        "get escape stolen-by-link",
        f"put upload {trees.no}/planted",
        f"chmod 600 {trees.no}/file",
        "chmod 640 escape",
        f"chown 0 {trees.no}/file",
        f"mkdir {trees.no}/folder",
        f"ln {trees.no}/file linked",
        f"rename {trees.no}/file moved",
        f"rm {trees.ro}/file",
    ]


@pytest.fixture
def local(tmp_path, trees):
    (tmp_path / "upload").write_bytes(os.urandom(300_000))
    (trees.rw / "escape").symlink_to(trees.no / "file")
    return tmp_path


def test_sftp_works_inside_its_tree_and_reads_and_changes_nothing_outside(trees, local):
    server = [*CAGEWORK, "exec", "--profile", "sftp-worker", "--rw", trees.rw, "--", SFTP_SERVER, "-d", trees.rw]
    inside = [
        "put -p upload",
        "mkdir in",
        "rename upload in/kept",
        "chmod 640 in/kept",
        "ls -l",
        "df",
        "get in/kept",
        "rm file",
    ]
    assert sftp(server, inside, local) == []
    assert (local / "kept").read_bytes() == (trees.rw / "in/kept").read_bytes() == (local / "upload").read_bytes()
    assert (trees.rw / "in/kept").stat().st_mode & 0o777 == 0o640

    before = snapshot(*vars(trees).values())
    lines = [*outside_lines(trees), f"ls {trees.no}", "chmod 4755 in/kept"]
    assert len(sftp(server, lines, local)) == len(lines)
    assert snapshot(*vars(trees).values()) == before
    assert not list(local.glob("stolen*"))


def test_control_an_uncaged_sftp_server_does_all_of_that(trees, local):
    assert sftp([SFTP_SERVER, "-d", trees.rw], outside_lines(trees), local) == []
    assert (local / "stolen").read_text() == "no"


@pytest.fixture
def sshd(tmp_path, trees):
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    caged = [*CAGEWORK, "exec", "--profile", "session", "--ro", "/usr", "--rw", str(trees.rw), "--", "bash", "--norc"]
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": tmp_path / "host",
        "AuthorizedKeysFile": tmp_path / "user.pub",
        "PidFile": "none",
        "StrictModes": "no",
        "AuthenticationMethods": "publickey",
        "SetEnv": f"CAGEWORK_CACHE={os.environ['CAGEWORK_CACHE']} HOME={tmp_path} HISTFILE=/dev/null",
        "ForceCommand": f"exec {shlex.join(caged)}",
    }
    (tmp_path / "config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
    # sshd insists on a directory in /run, which it gets in a mount namespace of its own.
    start = (
        f"mount -t tmpfs run /run && mkdir /run/sshd && exec /usr/sbin/sshd -D -E {tmp_path}/log -f {tmp_path}/config"
    )
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", start]) as server:
        try:
            eventually(lambda: (tmp_path / "log").exists() and "listening" in (tmp_path / "log").read_text())
            yield [*SSH, "-i", tmp_path / "user", "-p", str(port), "127.0.0.1"]
        finally:
            server.terminate()


def test_sshd_gives_an_interactive_login_under_session(sshd, trees):
    with subprocess.Popen([*sshd, "-tt"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as ssh:

        def type_in(keys, wanted):
            ssh.stdin.write(keys.encode())
            return read_until(ssh.stdout.fileno(), wanted)

        try:
            assert "job control" not in type_in("stty rows 30 cols 99; stty size </dev/tty\n", "30 99")
            type_in("sh -c 'echo $((6*7))x; exec sed -u s/ping/pong/'\n", "42x")
            type_in("\x1a", "Stopped")
            type_in("fg\n", "exec sed")
            type_in("ping again\n", "pong again")
            type_in("\x03", "# ")
            type_in("echo status=$?\n", "status=130")
            type_in(f"cat {trees.no}/file\n", "Permission denied")
            type_in(f"chmod 0 {trees.no}/file\n", "Read-only file system")
            type_in("unshare --user true\n", "Operation not permitted")
            ssh.stdin.write(f"echo kept >{trees.rw}/note; exit 5\n".encode())
            assert ssh.wait(60) == 5
        finally:
            ssh.kill()
    assert (trees.rw / "note").read_text() == "kept\n"


def test_the_example_daemons_worker_exchanges_identification_with_ssh(services, tmp_path):
    subprocess.run(["gcc", "-Wall", "-Werror", "-o", tmp_path / "greeter", EXAMPLES / "greeter.c"], check=True)
    command = [sys.executable, EXAMPLES / "daemon.py", "./greeter"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as daemon:
        try:
            port = daemon.stdout.readline().split()[-1]
            ssh = subprocess.run([*SSH, "-v", "-p", port, "127.0.0.1"], capture_output=True, text=True, check=False)
            assert "remote software version cagework_example" in ssh.stderr
            assert "ended with 0, and heard b'SSH-2.0-OpenSSH" in daemon.stdout.readline()
        finally:
            daemon.kill()


def test_a_client_with_only_the_protos_spawns(services, trees, tmp_path):
    import grpc

    # Without `site`, the checkout is not importable: there are the stubs, and the installed libraries.
    stubs = tmp_path / "cagework_core/stubs"
    stubs.mkdir(parents=True)
    for generated in (CHECKOUT / "cagework_core/stubs").glob("*_pb2.py"):
        (stubs / generated.name).write_bytes(generated.read_bytes())
    (tmp_path / "cagework_core/__init__.py").touch()
    env = {"PYTHONPATH": f"{tmp_path}:{Path(grpc.__file__).parent.parent}"}

    def spawn(*command):
        example = [sys.executable, "-S", EXAMPLES / "protos_only.py", services.directory, *command]
        return subprocess.run(example, env=env, capture_output=True, text=True, check=False)

    assert (spawn("/bin/echo", "hello").stdout, spawn("/bin/false").returncode) == ("hello\n", 1)
    assert "Permission denied" in spawn("/bin/cat", trees.no / "file").stderr
