"""What all services have in common. The reader stands for them, as its calls can be made to wait."""

import json
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from cagework_core import sockets
from cagework_core.errors import BadInput, Exhausted
from cagework_core.values.evidence import Gap
from tests.reader.harness import Reader, Service, living_run, service_command
from tests.support.processes import eventually


def refusal(directory):
    result = subprocess.run(service_command("verdict", directory), capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (1, "")
    return result.stdout


@pytest.mark.parametrize("name", sockets.SERVICES)
def test_reflection_lists_health_and_counters(instance, name):
    with grpc.insecure_channel(f"unix:{sockets.socket_path(instance.directory, name)}") as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        listed = database.get_services()
        assert all(database.FindFileContainingSymbol(service).service for service in listed)
    assert len(listed) == 4
    assert {"cagework.v1.Operations", "grpc.health.v1.Health"} < set(listed)


def test_the_log_is_json_and_holds_no_secret():
    with Reader("--log", "debug") as reader:
        watch = reader.open()
        with pytest.raises(BadInput):
            reader.collect(watch, wait=-1)
        reader.collect(watch)
        log, counters = reader.log(), reader.counters()
    lines = [json.loads(line) for line in log.splitlines()]
    assert [(line["level"], line["event"], line.get("status") or line.get("gap")) for line in lines] == [
        ("info", "ready", None),
        ("info", "call", "OK"),
        ("info", "call", "INVALID_ARGUMENT"),
        ("warning", "incomplete evidence", "no_canary"),
        ("info", "call", "OK"),
    ]
    assert watch.handle not in log
    assert watch.nonce not in log
    assert counters["calls.Collect.invalid_argument"] == counters["evidence.no_canary"] == 1


def test_an_embedded_service_is_quiet_and_follows_its_lifeline():
    with Reader() as reader:
        assert reader.collect(reader.open()).gap is Gap.NO_CANARY
        reader.process.stdin.close()
        assert (reader.process.wait(), reader.log(), reader.socket.exists()) == (0, "", False)


def test_systemd_hears_of_readiness_and_a_stop_lets_calls_finish(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, ThreadPoolExecutor() as pool:
        manager.bind(str(tmp_path / "notify"))
        with Reader(env=os.environ | {"NOTIFY_SOCKET": str(tmp_path / "notify")}) as reader:
            assert manager.recv(100) == b"READY=1"
            with living_run(reader) as watch:
                evidence = pool.submit(reader.collect, watch)
                eventually(lambda: reader.counters()["calls.active"] == 1)
                reader.process.send_signal(signal.SIGTERM)
                assert manager.recv(100) == b"STOPPING=1"
            assert evidence.result().gap is Gap.NONE
            assert reader.process.wait() == 0


def test_a_live_socket_is_not_taken_over_and_a_dead_one_is():
    with Service("verdict") as first:
        assert refusal(first.directory).startswith(f"a service already listens on {first.socket}:")
        assert first.healthy()
        first.process.kill()
        first.process.wait()
        assert first.socket.exists()
        with Service("verdict", directory=first.directory) as second:
            assert second.healthy()


def test_a_file_in_the_sockets_place_is_left_alone(tmp_path):
    (tmp_path / "verdict.sock").write_text("mine")
    assert "is not a socket" in refusal(tmp_path)
    assert (tmp_path / "verdict.sock").read_text() == "mine"


def test_past_the_limit_on_calls_a_service_refuses_and_still_reports():
    with Reader("--calls", "1") as reader, ThreadPoolExecutor() as pool:
        with living_run(reader) as watch:
            evidence = pool.submit(reader.collect, watch)
            eventually(lambda: reader.counters()["calls.active"] == 1)
            with pytest.raises(Exhausted, match="limit of 1 calls at once"):
                reader.open()
            assert reader.healthy()
        assert evidence.result().gap is Gap.NONE
        assert reader.open().gap is Gap.NONE
        assert reader.counters()["calls.OpenWatch.resource_exhausted"] == 1
