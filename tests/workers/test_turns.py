"""A call that carries one worker after another."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cagework
from cagework.workers import turns
from cagework_core.rpc.turns import MOST_IDLE, MOST_TURNS
from cagework_core.values.worker import Confinement, Launch, SpawnEvent, SpawnRequest
from tests.support.instance import up
from tests.support.processes import alive, eventually, running
from tests.workers.helpers import python, unique_sleep


class Conversation:
    """A SpawnEach call, as a caller with only the protos has it."""

    def __init__(self, client):
        self.requests = queue.SimpleQueue()
        self.policy = client.resolve_profile(programs=["/bin/true"])
        sent = iter(self.requests.get, None)
        self.events = iter(client.services.stub("cage").converse("SpawnEach", sent, SpawnRequest, SpawnEvent))

    def send(self):
        self.requests.put(SpawnRequest(Confinement(self.policy), Launch((b"/bin/true",))))

    def run(self):
        self.send()
        assert next(self.events).started and next(self.events).ended.exit_status == 0


def waiting_worker(client):
    """It ends when the descriptor is closed."""
    reader, writer = os.pipe()
    with open(reader) as pipe:
        return client.spawn(["cat"], fds={0: pipe}), writer


def calls_of(workers):
    return {worker._turn.call for worker in workers}


@pytest.mark.parametrize("threads", [1, 4])
def test_each_command_runs_once_however_often_the_service_ends_the_call(client, trees, threads):
    def note(number):
        worker = client.spawn(["sh", "-c", f"echo {number} >> log; exit {number % 7}"], rw=[trees.rw], cwd=trees.rw)
        assert worker.wait() == number % 7
        return worker

    numbers = range(MOST_TURNS * (threads + 1) + 1)
    with ThreadPoolExecutor(threads) as pool:
        workers = list(pool.map(note, numbers))
    assert sorted(map(int, (trees.rw / "log").read_text().split())) == list(numbers)
    assert threads + 2 <= len(calls_of(workers)) <= 2 * threads + 2


def test_a_call_that_ends_well_has_not_read_the_last_request(client):
    conversation = Conversation(client)
    for _ in range(MOST_TURNS + 1):
        conversation.send()
    assert sum(bool(event.started) for event in conversation.events) == MOST_TURNS
    conversation.requests.put(None)


def test_a_failed_spawn_disturbs_neither_a_running_worker_nor_the_next(client, trees):
    worker, writer = waiting_worker(client)
    for command, options in (([trees.ro / "file"], {"ro": [trees.ro]}), (["true"], {"cwd": trees.no / "absent"})):
        assert client.spawn(["true"]).wait() == 0
        with pytest.raises(cagework.BadInput):
            client.spawn(command, **options)
        assert client.spawn(["false"]).wait() == 1
    os.close(writer)
    assert worker.wait() == 0


def test_a_worker_outlives_its_calls_idle_time_and_the_threads_do_not(services, monkeypatch):
    monkeypatch.setattr(turns, "IDLE_SECONDS", 0.05)
    before = set(threading.enumerate())
    with cagework.connect() as client:
        worker, writer = waiting_worker(client)
        time.sleep(0.3)
        assert alive(worker.pid)
        os.close(writer)
        assert (worker.wait(), client.spawn(["false"]).wait()) == (0, 1)
        eventually(lambda: set(threading.enumerate()) <= before)


def test_an_interrupt_cannot_cancel_a_call_that_was_handed_on(client):
    first = client.spawn(["true"])
    assert first.wait() == 0
    second, writer = waiting_worker(client)
    assert len(calls_of([first, second])) == 1 and not first._turn.claim_call()
    assert second._turn.claim_call(), "the control"
    os.close(writer)
    assert second.wait() == 0


def test_idle_calls_leave_room_for_others(monkeypatch):
    with up("--only", "cage", "--max-runs", "1") as instance:
        monkeypatch.setenv("CAGEWORK_DIR", instance.directory)
        with cagework.connect() as client:
            conversations = []
            for _ in range(3 * MOST_IDLE):
                conversations.append(conversation := Conversation(client))
                conversation.run()
            worker, writer = waiting_worker(client)
            worker.terminate()
            assert worker.wait() == -signal.SIGTERM
            conversations[0].run()
            assert list(conversations[-1].events) == []
        os.close(writer)
    for conversation in conversations:
        conversation.requests.put(None)


def test_a_stopping_service_waits_for_a_worker_and_for_no_idle_call(monkeypatch):
    with up("--only", "cage") as instance:
        monkeypatch.setenv("CAGEWORK_DIR", instance.directory)
        with cagework.connect() as client:
            (worker, writer), idle = waiting_worker(client), Conversation(client)
            idle.run()
            instance.process.terminate()
            with contextlib.suppress(cagework.Unavailable):
                assert list(idle.events) == []
            os.close(writer)
            assert worker.wait() == 0
            turn = worker._turn.call._idle[-1]
            assert turn.over.wait(30) and turn.is_unread
    idle.requests.put(None)


def test_a_client_with_an_idle_call_finds_the_service_that_took_its_place(tmp_path, monkeypatch):
    monkeypatch.setenv("CAGEWORK_DIR", str(tmp_path / "instance"))
    with cagework.connect() as client:
        for _ in range(2):
            with up("--only", "cage", directory=tmp_path / "instance"):
                assert client.spawn(["false"]).wait() == 1


@pytest.mark.parametrize("ending", ["client.close()", "del client, workers; gc.collect()"])
def test_a_forked_child_spawns_and_exits_and_leaves_its_parents_calls_alone(services, ending):
    script = f"""
        import gc, os, signal, sys, cagework
        client, (reader, writer) = cagework.connect(), os.pipe()
        workers = [client.spawn(["cat"], fds={{0: reader}}), client.spawn(["true"])]
        workers[1].wait()
        if os.fork() == 0:
            signal.alarm(20)
            status = client.spawn(["sh", "-c", "exit 7"]).wait()
            {ending}
            sys.exit(status)
        status = os.waitstatus_to_exitcode(os.wait()[1])
        os.close(writer)
        print(status, workers[0].wait(), client.spawn(["false"]).wait())
    """
    result = python(script)
    assert result.stdout == "7 0 1\n", result.stderr


def test_an_interrupted_spawn_leaves_no_worker(services):
    script = """
        import os, signal, sys, cagework
        cage, seconds = int(sys.argv[1]), sys.argv[2]
        with cagework.connect() as client:
            options = {"resolved": client.resolve_profile(programs=["/bin/sleep"])}
            client.spawn(["sleep", "0"], **options).wait()
            os.kill(cage, signal.SIGSTOP)
            try:
                signal.signal(signal.SIGALRM, signal.default_int_handler)
                signal.setitimer(signal.ITIMER_REAL, 0.2)
                client.spawn(["sleep", seconds], **options)
            except KeyboardInterrupt:
                print("interrupted", flush=True)
            finally:
                os.kill(cage, signal.SIGCONT)
            print(client.spawn(["sleep", "0.2"], **options).wait(), flush=True)
            sys.stdin.read()
    """
    sleep = unique_sleep()
    command = [sys.executable, "-c", textwrap.dedent(script), str(services.pid_of("cage_svc")), sleep.split()[1]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as caller:
        assert [caller.stdout.readline() for _ in range(2)] == ["interrupted\n", "0\n"]
        eventually(lambda: not running(sleep))
