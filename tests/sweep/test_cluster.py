"""A sweep on a Dask scheduler and workers of the test's own, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys

import distributed
import pytest

from tests.support.command import CAGEWORK, cagework
from tests.support.processes import eventually, running
from tests.sweep.waiting import saved

LOOPBACK = "127.0.0.1"


@pytest.fixture
def cluster(tmp_path, services):
    """The scheduler's client, and its two workers' processes by name."""
    # Dask serves health and metrics over HTTP even with the dashboard off, by default on every interface.
    options = {"host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=0, **options) as local, distributed.Client(local) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, "--no-nanny"]
        command += ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0", "--nthreads", "1"]
        command += ["--local-directory", tmp_path]
        workers = {name: subprocess.Popen([*command, "--name", name]) for name in ("first", "second")}
        try:
            client.wait_for_workers(2, timeout=120)
            yield client, workers
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()


def plugins(client):
    found = client.run(lambda dask_worker: list(dask_worker.plugins))
    return [name for names in found.values() for name in names if name.startswith("cagework")]


def test_a_worker_killed_half_way_loses_no_recipe(farm, cluster):
    client, workers = cluster
    for number in range(8):
        farm.add(f"r{number}", "sleep 1" + ("; cat /etc/motd" if number % 2 else ""))
    words = ["--scheduler", client.scheduler.address]

    def building():
        return client.run(lambda dask_worker: (dask_worker.name, dask_worker.state.executing_count)).values()

    command = [*CAGEWORK, "sweep", "--format", "json", *farm.words(*words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as sweep:
        eventually(lambda: len(saved(farm.database)) >= 2 and ("first", 1) in building(), 90)
        workers["first"].kill()
        assert len(saved(farm.database)) < 8
        recipes = json.loads(sweep.stdout.read())["recipes"]
    assert sweep.returncode == 1
    assert [recipe["verdict"] for recipe in recipes] == ["hermetic", "impure"] * 4
    assert len(client.nthreads()) == 1
    assert {recipe["host"] for recipe in recipes} == {LOOPBACK}

    farm.add("r0", "true", deps=["no-such-package"])
    again = farm.sweep(*words)
    assert [(recipe["broken"], recipe["reused"]) for recipe in again["recipes"]] == [(True, False)] + [
        (False, True)
    ] * 7
    assert not plugins(client)


def test_a_sweep_that_is_terminated_leaves_nothing_on_the_workers(farm, cluster):
    client, _ = cluster
    farm.add("a", sleep := f"sleep 100{os.getpid()}")
    with subprocess.Popen([*CAGEWORK, "sweep", *farm.words("--scheduler", client.scheduler.address)]) as sweep:
        eventually(lambda: running(f"^{sleep}"), 90)
        assert plugins(client)
        sweep.terminate()
    assert (sweep.returncode, plugins(client)) == (128 + signal.SIGTERM, [])
    eventually(lambda: not running(f"^{sleep}"))


def test_a_lost_scheduler_leaves_no_recipe_unreported(farm, cluster):
    client, _ = cluster
    for number in range(4):
        farm.add(f"r{number}", "sleep 100" if number else "true")
    command = [*CAGEWORK, "sweep", "--format", "json", *farm.words("--scheduler", client.scheduler.address, "-j", "1")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as sweep:
        eventually(lambda: saved(farm.database) == ["r0"], 90)
        client.cluster.close()
        output, log = sweep.communicate()
    assert [recipe["verdict"] for recipe in json.loads(output)["recipes"]] == ["hermetic"] + ["no_evidence"] * 3
    assert (sweep.returncode, saved(farm.database)) == (4, ["r0"])
    assert b"Traceback" not in log


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("tcp://{host}:{port}", 4, "cannot be reached"),
        ("tls://{host}:{port}", 2, "distributed.comm.tls"),
        ("http://{host}:{port}", 2, "unknown address scheme"),
        ("", 2, "missing port"),
    ],
)
def test_a_scheduler_that_cannot_be_used_gets_one_line(farm, address, status, cause):
    farm.add("a", "true")
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        words = farm.words("--scheduler", address.format(host=LOOPBACK, port=closed.getsockname()[1]))
        result = cagework("sweep", *words, env={"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.2s"})
    assert (result.returncode, result.stderr.count("\n")) == (status, 1)
    assert cause in result.stderr
