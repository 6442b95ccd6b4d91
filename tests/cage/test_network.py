"""A build has no network, and an attempt is named."""

import socket

import pytest

from tests.support.builds import SYSTEM, debt, write
from tests.support.command import cagework

ECHO = """
import socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname()).send(b"through")
print(server.accept()[0].recv(9).decode())
"""


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()):  # The control: from outside a cage it can be reached.
            server.accept()[0].close()
        server.setblocking(False)
        yield server
        with pytest.raises(BlockingIOError):
            server.accept()


def test_an_attempt_is_debt_named_by_address_and_port(shell, listener):
    port = listener.getsockname()[1]
    found = shell(f"echo a >/dev/tcp/127.0.0.1/{port} || true")
    assert (found.verdict, debt(found)) == ("impure", [f"127.0.0.1:{port}"])
    assert found.denials[-1].blockers == ("net.connect_tcp",)
    assert shell(f"echo a >/dev/tcp/127.0.0.1/{port} || true", f"expect 127.0.0.1:{port}").verdict == "hermetic"


def test_looking_up_a_name_is_an_attempt(shell):
    found = shell("getent ahostsv4 example.invalid || true")
    assert (found.verdict, debt(found)) == ("impure", ["127.0.0.1:53"])


def test_loopback_is_the_builds_own_and_the_report_says_what_goes_unrecorded(shell, src, listener):
    write(src / "echo.py", ECHO)
    assert shell("python3 -I -S echo.py", *SYSTEM).verdict == "impure"
    script = f"python3 -I -S echo.py; ! echo a >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
    found = shell(script, *SYSTEM, "network loopback")
    assert found.verdict == "hermetic"
    assert "through" in shell.log
    assert any("not recorded" in note for note in found.notes)


def test_a_granted_directory_gives_no_way_to_a_socket_of_the_host(shell, src, outside):
    write(src / "call.py", "import socket, sys\nsocket.socket(socket.AF_UNIX).connect(sys.argv[1])")
    with (
        socket.create_server(str(outside / "s"), family=socket.AF_UNIX) as server,
        socket.socket(socket.AF_UNIX) as own,
    ):
        (outside / "s").chmod(0o777)
        own.connect(str(outside / "s"))
        server.accept()[0].close()
        server.setblocking(False)
        for verb in ("ro", "rw"):
            assert shell(f"python3 -I -S call.py {outside}/s", *SYSTEM, f"{verb} {outside}").exit_status == 1
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_hosts_network_is_refused(services, src):
    result = cagework("check", "--policy", write(src / "p", "network host\n"), "--", "true")
    assert result.returncode == 2
    assert "network" in result.stderr
