"""A client that outlives the services which it found."""

import cagework
from cagework_core.sockets import socket_path
from tests.support.instance import up


def test_a_client_returns_to_a_running_service_that_is_back(src, tmp_path, monkeypatch):
    monkeypatch.setenv("CAGEWORK_DIR", str(tmp_path / "instance"))
    with cagework.connect() as client:
        assert client.check(["true"]).verdict == "hermetic"
        with up("--only", "cage", directory=tmp_path / "instance") as instance:
            assert client.check(["true"]).verdict == "hermetic"
            assert client.services.stub("cage").path == socket_path(instance.directory, "cage")
        assert client.check(["true"]).verdict == "hermetic"
