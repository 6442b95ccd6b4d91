"""Everything but the reader needs no privilege."""

import json
import os

import pytest

from tests.support.builds import write
from tests.support.instance import up
from tests.support.ordinary_user import UID, OrdinaryUser


@pytest.fixture
def user(outside):
    return OrdinaryUser(outside / "home")


@pytest.fixture
def reader(outside):
    with up("--only", "reader", directory=outside / "reader") as running:
        os.chown(outside / "reader/reader.sock", -1, UID)
        yield running.env


def test_a_user_who_may_reach_a_reader_gets_the_same_verdicts_and_hash_as_root(user, reader, shell):
    script = "whoami >/out/who; echo a >/dev/stderr; ps aux >/dev/null; perl -e 1; mkdir -m 0 /out/closed"
    out = user.home / "out"
    options = ["--format", "json", "--dep", "procps"]
    clean = user.cagework("check", *options, "--confirm", "--out", out, "--", "bash", "-ec", script, env=reader)
    assert clean.returncode == 0, clean.stdout + clean.stderr
    assert json.loads(clean.stdout)["confirmed"]
    assert json.loads(clean.stdout)["output_hash"] == shell(script, deps=["procps"]).output_hash
    assert ((out / "who").read_text(), (out / "who").stat().st_uid) == ("builder\n", UID)

    dirty = user.cagework("check", *options, "--", "cat", "/usr/include/readline/readline.h", env=reader)
    assert (dirty.returncode, json.loads(dirty.stdout)["declare"]) == (1, ["libreadline-dev"])


def test_a_users_own_files_are_safe_from_the_build(user, reader, outside):
    own = write(outside / "own/file", "mine")
    for path in (own, own.parent):
        os.chown(path, UID, UID)
    before = own.stat()
    script = f"chmod 0 {own}; stat -c %a {own}; echo >{own}; rm -f {own}"
    result = user.cagework("check", "--", "sh", "-c", script, env=reader)
    assert (result.returncode, result.stderr.split()[0]) == (1, "0")
    assert (own.stat().st_mode, own.stat().st_ctime_ns, own.read_text()) == (before.st_mode, before.st_ctime_ns, "mine")


def test_a_survey_cannot_read_a_home_that_is_outside_home(user, outside):
    files = [write(folder / "key", folder.name) for folder in (user.home, outside / "public")]
    result = user.cagework("survey", "--", "cat", *files)
    assert result.stderr == f"cat: {files[0]}: No such file or directory\npublic"


def test_without_a_reader_the_build_is_not_started_and_the_mend_is_named(user):
    result = user.cagework("check", "--format", "json", "--", "echo", "started")
    found = json.loads(result.stdout)
    assert (result.returncode, found["verdict"], found["exit_status"]) == (4, "no_evidence", None)
    assert "cagework up --only reader" in found["remedy"]
    assert "started" not in result.stderr


def test_survey_and_the_clean_room_need_no_reader(user):
    header = "/usr/include/readline/readline.h"
    surveyed = user.cagework("survey", "--format", "json", "--", "head", "-c", "0", header)
    assert (surveyed.returncode, json.loads(surveyed.stdout)["declare"]) == (0, ["libreadline-dev"])
    assert user.cagework("cleanroom", "--", "test", "-e", header).returncode == 1
    assert user.cagework("cleanroom", "--dep", "libreadline-dev", "--", "test", "-e", header).returncode == 0


def test_a_report_that_could_not_be_saved_is_refused_before_the_build(user, outside):
    file = write(outside / "closed/evidence", "mine", 0o666)
    result = user.cagework("check", "--evidence", file, "--", "echo", "ran")
    assert (result.returncode, result.stderr) == (2, f"cagework: {file}: cannot write a file there\n")
