"""`cagework closure`."""

import os

import pytest

from tests.closure.elf_files import GLIBC_LOADER, elf
from tests.closure.roots import PROGRAM
from tests.support.command import cagework


def test_files_and_their_links_are_granted_but_no_link_to_a_directory(glibc):
    glibc.program("liba.so", runpath="/link")
    glibc.add({"/link": "opt", "/opt/liba.so": "liba.so.1", "/opt/liba.so.1": elf(), "/usr/bin/main": PROGRAM})
    done = cagework("closure", "--root", glibc.path, "main")
    paths = [PROGRAM, GLIBC_LOADER, "/opt/liba.so", "/opt/liba.so.1", "/usr/bin/main"]
    assert (done.returncode, done.stdout.splitlines()) == (0, [f"ro {path}" for path in paths])
    explained = cagework("closure", "--why", "--root", glibc.path, "main").stdout
    assert "# /link leads to /opt\n" in explained
    assert f"# needed by {PROGRAM}\nro /opt/liba.so.1\n" in explained


def test_each_missing_library_is_named_and_the_command_fails(glibc):
    glibc.program("liba.so", "lib\x1b[2J.so")
    done = cagework("closure", "--root", glibc.path, PROGRAM)
    assert (done.returncode, done.stdout) == (2, f"ro {PROGRAM}\nro {GLIBC_LOADER}\n")
    names = ("liba.so", "lib\\x1b[2J.so")
    assert done.stderr.splitlines() == [f"cagework: {name}: not found, but needed by {PROGRAM}." for name in names]


def test_a_name_cannot_add_a_line_to_the_policy(glibc):
    glibc.program("/a\nrw /etc/x")
    glibc.add({"/a\nrw /etc/x": elf("liba.so"), "/lib/liba.so": elf()})
    lines = cagework("closure", "--why", "--root", glibc.path, PROGRAM).stdout.splitlines()
    assert 'ro "/a\\nrw /etc/x"' in lines
    assert all(line.startswith(("ro ", "# ")) for line in lines)


def test_a_byte_order_mark_is_named_as_the_cause(tmp_path):
    (tmp_path / "script").write_text("#!/bin/sh\n", encoding="utf-8-sig")
    assert "a byte order mark stands before" in cagework("closure", tmp_path / "script").stderr


def test_on_the_host_a_relative_path_starts_in_the_working_directory():
    assert f"ro {os.path.realpath('/bin/ls')}\n" in cagework("closure", "./ls", cwd="/bin").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["/no/such"], "/no/such: no such file"),
        (["no-such-program"], "no such program in"),
        (["/etc/passwd"], "/etc/passwd: not a program"),
        (["/etc"], "/etc: not a regular file"),
        (["--root", "/no/such", "sh"], "the root is not a directory"),
    ],
)
def test_bad_input_is_one_line(words, message):
    done = cagework("closure", *words)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
