"""Evidence under load."""

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from cagework_core.values.evidence import Gap
from tests.reader.checks import Check, beside, check
from tests.reader.harness import Reader, storm, storm_program
from tests.support.processes import eventually

pytestmark = pytest.mark.audit_settings

MEGABYTES = 150


def full(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def fill(directory, count):
    """Names for the storm's `distinct`. Each is as long as the directory makes it."""
    descriptor = os.open(directory, os.O_PATH)
    for number in range(count):
        os.mknod(str(number), 0o644, dir_fd=descriptor)
    os.close(descriptor)
    return f"{directory}/"


@pytest.fixture
def in_memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        yield directory


@pytest.mark.parametrize(("processes", "total"), [(8, 40_000), full(8, 200_000), full(2, 1_000_000)])
def test_a_storm_loses_nothing_and_a_quiet_build_beside_it_is_hermetic(instance, src, secret, processes, total):
    shutil.copy(storm_program(), src)
    with Reader() as reader:
        env = beside(reader, instance)
        with Check(instance, f"./storm {processes} {total // processes} {secret} || exit", env) as running:
            eventually(lambda: reader.counters()["records.denials"] > 100)
            assert check(instance, "true", env)["verdict"] == "hermetic"
            found = running.report()
        print(f"peak {reader.peak_megabytes():.0f} MB")
        assert (found["verdict"], found["exit_status"]) == ("impure", 0), found["reason"]
        assert found["evidence"] == {"canary_seen": True, "kernel_denials": total + 1, "records": total + 1}
        assert [(denial["path"], denial["count"]) for denial in found["denials"]] == [(str(secret), total)]
        assert reader.peak_megabytes() < MEGABYTES


def test_past_what_the_reader_holds_there_is_no_evidence(instance, src, outside):
    shutil.copy(storm_program(), src)
    (deep := outside.joinpath(*["x" * 250] * 15)).mkdir(parents=True)
    prefix = fill(deep, 8000)
    assert len(check(instance, f"./storm 1 50 {prefix} distinct")["denials"]) == 50
    found = check(instance, f"./storm 2 4000 {prefix} distinct")
    assert (found["verdict"], found["denials"]) == ("no_evidence", [])
    assert "filled the 28 MiB that the reader keeps for one run" in found["reason"]


@pytest.mark.slow
def test_a_million_distinct_paths_do_not_exhaust_the_reader(in_memory):
    prefix = fill(in_memory, 1_000_000)
    with Reader() as reader:
        evidence = reader.watch(storm(2, 500_000, prefix, "distinct"))
        print(f"peak {reader.peak_megabytes():.0f} MB: {evidence.detail}")
        assert (evidence.gap, evidence.records, evidence.denials) == (Gap.TOO_MANY_DENIALS, 1_000_001, ())
        assert reader.peak_megabytes() < MEGABYTES
        assert reader.watch(["/usr/bin/true"]).gap is Gap.NONE


@pytest.mark.slow
@pytest.mark.parametrize(("runs", "paths", "length"), [(1, 100_000, 110), (2, 71_000, 32), (2, 3880, 3800)])
def test_the_largest_evidence_collected_all_at_once_fits(in_memory, runs, paths, length):
    directory = (in_memory + f"/{'x' * 249}" * 16)[: length - len("/99999")]
    os.makedirs(directory)
    prefix = fill(directory, paths)
    with Reader() as reader, ThreadPoolExecutor(runs) as pool:
        watches = [reader.run(storm(1, paths, prefix, "distinct")) for _ in range(runs)]
        collected = list(pool.map(reader.collect, watches))
        print(f"peak {reader.peak_megabytes():.0f} MB")
        assert [(evidence.gap, len(evidence.denials)) for evidence in collected] == [(Gap.NONE, paths)] * runs
        assert reader.peak_megabytes() < MEGABYTES
