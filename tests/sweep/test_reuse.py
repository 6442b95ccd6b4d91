"""A result is reused until anything that it depends on changes. Each change follows a reuse, as its control."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest

from cagework.builds import make_build
from cagework.sweep import key
from cagework.sweep.checker import Checker
from cagework.sweep.database import Database
from cagework.sweep.result import Task

VERSION_1 = Path(__file__).with_name("sweep-v1.sql")


def put(path, content="new"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def rewrite_unseen(path):
    """Other content, with the same size and mtime."""
    before = path.stat()
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def append(path, text):
    path.write_text(path.read_text() + text)


def assert_rebuilt_after(change, client, recipe):
    def check(previous=None):
        return Checker(client).check(Task(make_build(recipe=recipe), previous))

    first = check()
    assert first.report.verdict != "no_evidence", first.report.reason
    assert check(first) == first._replace(reused=True)
    change()
    again = check(first)
    assert not again.reused
    return first.report, again.report


CHANGES = {
    "recipe": lambda top: append(top / "recipes/a.toml", "# A comment.\n"),
    "source": lambda top: rewrite_unseen(top / "sources/a/main.c"),
    "source's time": lambda top: os.utime(top / "sources/a/main.c", (1, 1)),
    "source's mode": lambda top: (top / "sources/a/main.c").chmod(0o755),
    "new source": lambda top: (top / "sources/a/empty").mkdir(),
    "dependency": lambda top: rewrite_unseen(top / "store/lib/usr/include/lib.h"),
    "dependency's recipe": lambda top: put(top / "recipes/lib.toml", '[deps]\nbuild = ["other"]\n'),
    "granted file of the root": lambda top: rewrite_unseen(top / "root/lib/ld-musl-x86_64.so.1"),
    "new file in the root": lambda top: put(top / "root/var/lib/new"),
    "root's mode": lambda top: (top / "root/etc/motd").chmod(0o600),
    "policy": lambda top: append(top / "recipes/more.policy", "ro /etc/motd\n"),
    "expectation": lambda top: append(top / "recipes/more.policy", "expect /etc/motd\n"),
    "exposed file": lambda top: rewrite_unseen(top / "root/home/shared/data"),
    "store's offer": lambda top: put(top / "store/motd/etc/motd"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_built_again(farm, client, change):
    cage = 'store = "../store"\npolicy = ["more.policy"]'
    recipe = farm.add("a", "cat /etc/motd || true", deps=["lib"], cage=cage)
    for name in ("sources/a/main.c", "store/lib/usr/include/lib.h", "store/other/usr/x", "root/home/shared/data"):
        put(farm.folder / name, "old")
    put(farm.recipes / "more.policy", "ro /home/shared\n")
    assert_rebuilt_after(lambda: CHANGES[change](farm.folder), client, recipe)


def test_another_version_is_built_again(farm, client, monkeypatch):
    assert_rebuilt_after(lambda: monkeypatch.setattr(key, "__version__", "99"), client, farm.add("a", "true"))


def test_a_file_that_a_probe_now_finds_turns_hermetic_to_impure(farm, client):
    recipe = farm.add("a", "cat /usr/include/extra.h || true")
    reports = assert_rebuilt_after(lambda: put(farm.root / "usr/include/extra.h"), client, recipe)
    assert [report.verdict for report in reports] == ["hermetic", "impure"]


@pytest.fixture
def data():
    """A directory of the host's root that is none of the system's."""
    path = Path(tempfile.mkdtemp(prefix="cagework-test-", dir="/var"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.mark.parametrize("named_by", ["system", "system's link", "command", "source", "denial"])
def test_on_the_hosts_root(farm, client, data, monkeypatch, named_by):
    (farm.folder / "link").symlink_to(data)
    system = {"system": {bytes(data)}, "system's link": {bytes(farm.folder / "link")}}
    # The real ones are slow to walk, and an upgrade of the host would fail the control.
    monkeypatch.setattr(key, "SYSTEM", system.get(named_by, set()))
    plain, hidden = f"cat {data}/file || true", f"v=ar; cat /v${{v}}/{data.name}/file || true"
    recipe = farm.add("a", {"command": plain, "source": ". ./build.sh"}.get(named_by, hidden))
    recipe.write_text(recipe.read_text().replace('root = "../root"', ""))
    put(farm.folder / "sources/a/build.sh", plain if named_by == "source" else "")
    if named_by == "denial":
        put(data / "file")
    change = (data / "file").unlink if named_by == "denial" else lambda: put(data / "file")
    assert {report.verdict for report in assert_rebuilt_after(change, client, recipe)} == {"hermetic", "impure"}


@pytest.mark.parametrize(
    ("script", "cage", "verdict"),
    [("true", 'base = "none"', "no_evidence"), ("sleep 100", "timeout = 0.1", "build_failed")],
)
def test_no_evidence_and_time_outs_are_never_reused(farm, client, script, cage, verdict):
    build = make_build(recipe=farm.add("a", script, cage=cage))
    first = Checker(client).check(Task(build))
    assert (first.report.verdict, first.key) == (verdict, "")
    assert not Checker(client).check(Task(build, first)).reused


def test_fresh_reuses_nothing(farm):
    farm.add("a", "true")
    assert [farm.sweep(*words)["recipes"][0]["reused"] for words in ([], [], ["--fresh"])] == [False, True, False]


def test_version_1_always_opens(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "old")) as connection:
        connection.executescript(VERSION_1.read_text())
    with contextlib.closing(Database(str(tmp_path / "old"))) as database:
        report = database.previous(b"/srv/recipes/demo.toml").report
        assert (report.verdict, report.declare, report.denials[0].count) == ("impure", ("zlib1g-dev",), 2)
        assert database.previous(b"/srv/recipes/damaged.toml") is None
