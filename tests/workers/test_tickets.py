"""Tickets, limits, and what many spawns leave behind."""

import contextlib
import os
import resource
import socket
import tempfile

import pytest

import cagework
from cagework.processes import ServiceProcess
from cagework.workers.handover import fetch_ticket
from cagework_core.values.worker import Confinement, Launch, Signalled, SignalRequest, SpawnEvent, SpawnRequest
from tests.support.processes import alive, children, eventually, status_of
from tests.workers.helpers import output


@contextlib.contextmanager
def own_cage(monkeypatch, *options):
    with tempfile.TemporaryDirectory(prefix="cagework-") as directory:
        service = ServiceProcess("cage", directory, options)
        try:
            service.wait_until_ready()
            monkeypatch.setenv("CAGEWORK_DIR", directory)
            with cagework.connect() as client:
                yield client, service.process.pid
        finally:
            service.kill()
            service.wait()


def spawn_with(client, ticket):
    policy = client.resolve_profile(programs=["/bin/echo"])
    request = SpawnRequest(Confinement(policy), Launch((b"/bin/echo", b"once"), descriptors=(1,)), ticket)
    return list(client.services.stub("cage").stream("Spawn", request, SpawnEvent))[-1].ended.exit_status


def ticket_for_a_pipe(client):
    """The service then holds the only writing end."""
    reader, writer = os.pipe()
    try:
        return fetch_ticket(client.services.stub("cage").path, [writer]), open(reader)
    finally:
        os.close(writer)


def test_a_ticket_works_once_and_a_near_miss_does_not(client):
    ticket, pipe = ticket_for_a_pipe(client)
    for guess in (ticket[:-1], ticket[:-1] + "10"[ticket[-1] == "1"], "0" * 32):
        with pytest.raises(cagework.BadInput, match="ticket is unknown"):
            spawn_with(client, guess)
    assert spawn_with(client, ticket) == 0
    with pytest.raises(cagework.BadInput, match="ticket is unknown"):
        spawn_with(client, ticket)
    with pytest.raises(cagework.BadInput, match="0 descriptors were handed over"):
        spawn_with(client, "")
    with pipe:
        assert pipe.read() == "once\n"
    assert not client.services.stub("cage").call("Signal", SignalRequest(ticket, 9), Signalled).running


def test_every_one_of_a_tickets_128_bits_varies(client):
    tickets = [int(fetch_ticket(client.services.stub("cage").path, [1]), 16) for _ in range(48)]
    assert all({ticket >> bit & 1 for ticket in tickets} == {0, 1} for bit in range(128))


def test_a_malformed_request_is_answered_and_its_descriptors_released(services):
    reader, writer = os.pipe()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link, open(reader) as pipe:
        link.connect(f"{services.directory}/cage-descriptors.sock")
        for message, descriptors in ((b"\x02", [writer]), (b"\x01\x01", [writer]), (b"\x01", [])):
            socket.send_fds(link, [message], descriptors)
            assert link.recv(1024).startswith(b"invalid ")
        os.close(writer)
        assert pipe.read() == ""


def test_tickets_expire_and_tickets_and_runs_have_a_limit(monkeypatch):
    with own_cage(monkeypatch, "--max-runs", "2", "--ticket-seconds", "1") as (client, _):
        (ticket, first), (_, second) = ticket_for_a_pipe(client), ticket_for_a_pipe(client)
        with pytest.raises(cagework.Exhausted, match="2 unclaimed tickets"):
            fetch_ticket(client.services.stub("cage").path, [1])
        with first, second:
            assert first.read() == second.read() == ""
        with pytest.raises(cagework.BadInput, match="has expired"):
            spawn_with(client, ticket)

        workers = [client.spawn(["sleep", "300"]) for _ in range(2)]
        with pytest.raises(cagework.Exhausted, match="2 runs at once"):
            client.spawn(["true"], fds={1: 1})
        workers[0].kill()
        workers[0].wait()
        assert client.spawn(["true"]).wait() == 0


@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=[pytest.mark.slow, pytest.mark.timeout(1200)])])
def test_spawns_leak_no_descriptor_zombie_or_memory(monkeypatch, count):
    with own_cage(monkeypatch) as (client, service), open(os.devnull) as null:
        (launcher,) = children(service)
        processes = (os.getpid(), service, launcher)

        def spawn(times):
            for number in range(times):
                options = {"isolate": True} if number % 2 else {"profile": "pre-auth", "fds": {0: null}}
                assert client.spawn(["/bin/true"], **options).wait() == 0
                if number % 50 == 0:
                    with pytest.raises(cagework.BadInput):
                        client.spawn(["/bin/true"], cwd="/no/such/directory", **options)
            for _ in range(4):  # So that there are as many spares at each count.
                client.spawn(["/bin/true"], isolate=True).wait()
                client.spawn(["/bin/true"], profile="pre-auth").wait()
            eventually(lambda: len(found := children(launcher)) <= 6 and all(map(alive, found)))

        def descriptors():
            return [len(os.listdir(f"/proc/{pid}/fd")) for pid in processes]

        def kibibytes():
            return [int(status_of(pid)["RssAnon"].split()[0]) for pid in processes]

        spawn(max(count // 10, 60))
        held, resident = descriptors(), kibibytes()
        spawn(count)
        eventually(lambda: all(now <= before for now, before in zip(descriptors(), held, strict=True)))
        assert max(now - before for now, before in zip(kibibytes(), resident, strict=True)) < 2048


def test_a_client_that_closes_frees_its_workers_places(monkeypatch):
    with own_cage(monkeypatch, "--max-runs", "1") as (client, _):
        with cagework.connect() as other:
            worker = other.spawn(["sleep", "300"])
        with pytest.raises(cagework.Unavailable):
            worker.wait()
        eventually(lambda: not alive(worker.pid))
        assert client.spawn(["true"]).wait() == 0


def test_a_low_limit_of_open_files_is_the_workers_and_not_the_services(monkeypatch):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, before[1]))
    try:
        with own_cage(monkeypatch) as (client, _):
            workers = [client.spawn(["sleep", "300"], profile="pre-auth") for _ in range(110)]
            assert all(alive(worker.pid) for worker in workers)
            assert output(client, ["sh", "-c", "ulimit -n"], fds={1023: 1}) == (0, "100\n")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
