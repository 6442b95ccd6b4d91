"""The real zlib, from a recipe with a store and nothing declared, to hermetic."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.builds import write
from tests.support.command import cagework, report
from tests.support.material import debian_source

TOOLS = ("make", "binutils", "libc6-dev", "gcc")


def granted(*options):
    return {line[3:] for line in cagework("policy", *options).stdout.splitlines() if line.startswith("ro /")}


@pytest.fixture
def store(tmp_path):
    """An entry for each tool, with those files of its Debian packages that the base and the earlier entries lack."""
    taken = granted()
    for name in TOOLS:
        files = granted("--dep", name) - taken
        taken |= files
        for file in filter(Path.is_file, map(Path, files)):
            (copy := tmp_path / f"store/abc123-{name}{file}").parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
    yield tmp_path / "store"
    shutil.rmtree(tmp_path / "store")


def test_the_reports_lead_zlib_to_hermetic_and_an_expectation_leaves_its_hash(services, store, tmp_path, outside):
    stray = write(outside / "stray", "x")

    def check(deps, expect=()):
        text = f"""
            name = "zlib"
            [source]
            path = "{debian_source("zlib")}"
            [deps]
            build = {json.dumps(deps)}
            [build]
            script = "cat {stray} || true; ./configure --prefix=/usr && make -j2 install DESTDIR=/out"
            [cage]
            store = "{store}"
            expect = {json.dumps(expect)}
        """
        return report("check", write(tmp_path / "zlib.toml", text))

    deps = []
    while (found := check(deps))["declare"]:
        assert found["verdict"] == "impure"
        assert not set(found["declare"]) & set(deps)
        deps += found["declare"]
    assert sorted(deps) == sorted(TOOLS)
    assert (found["verdict"], found["exit_status"]) == ("impure", 0)
    debt = [denial["path"] for denial in found["denials"] if denial["class"] != "expected"]
    assert debt == [str(stray)]
    proofs = [check(deps, debt) for _ in range(3)]
    assert [(proof["verdict"], proof["output_hash"]) for proof in proofs] == [("hermetic", found["output_hash"])] * 3
