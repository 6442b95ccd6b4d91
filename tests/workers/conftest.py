import os
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

COMPILERS = {"glibc": ["gcc"], "musl": ["musl-gcc"], "static": ["gcc", "-static"]}


@pytest.fixture(scope="session")
def probes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    source = Path(__file__).with_name("probe.c")
    compilers = [subprocess.Popen([*words, "-o", folder / name, source]) for name, words in COMPILERS.items()]
    assert [compiler.wait() for compiler in compilers] == [0] * len(COMPILERS)
    return {name: str(folder / name) for name in COMPILERS}


@pytest.fixture
def probe(probes):
    return probes["glibc"]


@pytest.fixture
def trees(outside):
    """Three directories with a file each: to be granted `rw`, to be granted `ro`, and not to be granted."""
    found = SimpleNamespace(**{name: outside / name for name in ("rw", "ro", "no")})
    for name, folder in vars(found).items():
        folder.mkdir()
        (folder / "file").write_text(name)
    return found


@pytest.fixture
def listeners(outside):
    """Ours, for a worker to reach or not."""
    abstract = f"cagework-test-{os.urandom(8).hex()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(str(outside / "socket"), family=socket.AF_UNIX),
        socket.create_server("\0" + abstract, family=socket.AF_UNIX),
    ):
        udp.bind(("127.0.0.1", 0))
        ports = {"tcp": str(tcp.getsockname()[1]), "udp": str(udp.getsockname()[1])}
        yield SimpleNamespace(**ports, unix=str(outside / "socket"), abstract="@" + abstract)
