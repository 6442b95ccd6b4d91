import os
import stat
import subprocess
import sys
import time

import pytest

from policy_svc import cache
from tests.closure.elf_files import elf


def settle():
    time.sleep(0.06)


class Reader:
    """Counts how often the value had to be derived."""

    def __init__(self, path):
        self.path, self.derivations = path, 0

    def __call__(self, key="key"):
        return cache.cached((key,), self._derive)

    def _derive(self, watch):
        self.derivations += 1
        watch(bytes(self.path))
        if self.path.is_dir():
            return os.listdir(self.path)
        return self.path.read_text() if self.path.exists() else None


@pytest.fixture
def read(tmp_path):
    (tmp_path / "file").write_text("old")
    settle()
    reader = Reader(tmp_path / "file")
    assert (reader(), reader(), reader.derivations) == ("old", "old", 1)
    return reader


def test_a_change_that_keeps_size_and_mtime_is_noticed(read):
    before = read.path.stat()
    read.path.write_text("new")
    os.utime(read.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read() == "new"


def test_absence_and_listings_are_watched(read):
    read.path.unlink()
    assert (read(), read(), read.derivations) == (None, None, 2)
    read.path.mkdir()
    settle()
    assert (read(), read(), read.derivations) == ([], [], 3)
    (read.path / "name").touch()
    assert read() == ["name"]


def test_a_file_that_could_change_again_within_its_timestamp_is_not_cached(read, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: read.path.stat().st_ctime_ns + 4_000_000)
    assert (read("other"), read("other"), read.derivations) == ("old", "old", 3)


def test_another_version_misses(read, monkeypatch):
    monkeypatch.setattr(cache, "__version__", "another")
    assert (read(), read.derivations) == ("old", 2)


def test_keys_that_share_a_file_name_do_not_share_a_value(read, cache_folder):
    (first,) = cache_folder.iterdir()
    assert cache.cached(("other",), lambda watch: "other") == "other"
    (second,) = set(cache_folder.iterdir()) - {first}
    second.replace(first)
    assert read() == "old"


def test_any_damage_is_a_miss(read, cache_folder):
    (entry,) = cache_folder.iterdir()
    data = entry.read_bytes()
    cases = [data.replace(b"old", b"odd"), *(data[:length] for length in range(len(data)))]
    for case in cases:
        entry.write_bytes(case)
        assert read() == "old"
    assert read.derivations == 1 + len(cases)


@pytest.mark.parametrize("change", [lambda entry: os.chown(entry, 65534, -1), lambda entry: entry.chmod(0o666)])
def test_an_entry_that_others_could_have_written_is_a_miss(read, cache_folder, change):
    assert stat.S_IMODE(cache_folder.stat().st_mode) == 0o700
    change(*cache_folder.iterdir())
    assert (read(), read.derivations) == ("old", 2)


def test_an_unwritable_cache_only_costs_time(read, monkeypatch):
    monkeypatch.setenv("CAGEWORK_CACHE", str(read.path / "below a file"))
    assert (read(), read(), read.derivations) == ("old", "old", 3)


@pytest.mark.parametrize(("limit", "value"), [("MAX_ENTRIES", 16), ("MAX_BYTES", 18_000)])
def test_the_size_is_bounded_and_only_entries_are_removed(cache_folder, monkeypatch, limit, value):
    monkeypatch.setattr(cache, limit, value)
    monkeypatch.setattr(cache, "_until_trim", 0)
    cache_folder.mkdir()
    (cache_folder / "notes.txt").touch()
    for number in range(100):
        cache.cached((number,), lambda watch: bytes(1000))
    assert 10 < len(list(cache_folder.iterdir())) < 22
    assert (cache_folder / "notes.txt").exists()


def test_where_the_cache_is(monkeypatch):
    monkeypatch.delenv("CAGEWORK_CACHE")
    monkeypatch.setenv("HOME", "/home/a")
    monkeypatch.setenv("XDG_CACHE_HOME", "/xdg")
    assert cache.directory() == "/xdg/cagework"
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert cache.directory() == "/home/a/.cache/cagework"


def test_a_warm_closure_sees_a_changed_library_and_a_new_one(glibc):
    glibc.program("liba.so", runpath="/opt")
    glibc.add({"/lib/liba.so": elf("libb.so"), "/lib/libb.so": elf(), "/lib/libd.so": elf()})
    settle()
    glibc.expect("/lib/liba.so", "/lib/libb.so")
    glibc.add({"/lib/liba.so": elf("libd.so")})
    glibc.expect("/lib/liba.so", "/lib/libd.so")
    glibc.add({"/opt/liba.so": elf()})
    glibc.expect("/opt/liba.so")


def test_a_warm_closure_imports_no_parser():
    code = (
        "import sys; from policy_svc.elf.closure import RootFS, closure;"
        "print(closure(RootFS(b'/'), [b'/bin/ls']), 'elftools' in sys.modules, sep='\\n')"
    )
    cold, warm = (subprocess.check_output([sys.executable, "-c", code], text=True).splitlines() for _ in range(2))
    assert (cold[1], warm) == ("True", [cold[0], "False"])
