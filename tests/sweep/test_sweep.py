"""`cagework sweep` on the real kernel."""

import contextlib
import json
import os
import pty
import signal
import sqlite3
import subprocess

import junitparser
import pytest

from tests.support.command import CAGEWORK, cagework
from tests.support.processes import eventually, running
from tests.sweep.waiting import saved
from tests.verdict.schemas import sarif_runs

FORMATS = ("human", "sarif", "junit", "hammerd", "in-toto")


def test_verdicts_share_and_ranking(farm):
    farm.add_one_of_each()
    swept = farm.sweep("-j", "4")
    assert [(recipe["name"], recipe["verdict"]) for recipe in swept["recipes"]] == [
        ("both", "impure"),
        ("clean", "hermetic"),
        ("declarable", "impure"),
        ("failing", "build_failed"),
    ]
    assert (swept["status"], swept["log"]) == (1, "")
    assert (swept["irreducible"], swept["judged"], swept["irreducible_share"]) == (1, 4, 0.25)
    assert [(debt["provider"] or debt["path"], debt["class"], debt["recipes"]) for debt in swept["debt"]] == [
        ("zlib-dev", "declarable", ["both", "declarable"]),
        ("/etc/stray", "irreducible", ["both"]),
    ]
    assert swept["by_name"]["failing"]["log"] == "the last words\n"


def test_every_format(farm):
    farm.add_one_of_each()
    (farm.recipes / "wrong.toml").write_text("[cage]\nbass = 1\n")
    text = {name: cagework("sweep", *farm.words("--format", name)).stdout for name in FORMATS}
    assert text["human"] == (
        f"""\
5 recipes: 1 hermetic, 2 impure, 1 build_failed, 1 broken
Irreducible debt: 1 of 4 recipes with evidence, 25.0% (the aim is below 5%)

  impure        both        declare zlib-dev; irreducible: /etc/stray
  hermetic      clean
  impure        declarable  declare zlib-dev
  build_failed  failing     the build exited with 7
  broken        wrong       {farm.recipes}/wrong.toml:2: unknown key "bass" in [cage]. Did you mean "base"?

Debt, by the number of recipes that share it
      2  declarable   zlib-dev  (both, declarable)
      1  irreducible  /etc/stray  (both)
"""
    )
    assert [len(run["results"]) for run in sarif_runs(text["sarif"])] == [2, 0, 1, 1, 1]
    assert [suite.errors for suite in junitparser.JUnitXml.fromstring(text["junit"].encode())] == [0, 0, 0, 1, 1]
    states = [json.loads(line)["estado"] for line in text["hammerd"].splitlines()]
    assert states == ["Impuro", "Hermetico", "Impuro", "SinEvidencia", "SinEvidencia"]
    assert [json.loads(line)["predicate"]["name"] for line in text["in-toto"].splitlines()][-1] == "wrong"


def test_the_status_is_the_worst_and_no_recipe_is_skipped(farm):
    steps = [
        (lambda: farm.add("a", "true"), 0),
        (lambda: farm.add("b", "false"), 3),
        (lambda: farm.add("c", "cat /etc/motd"), 1),
        (lambda: farm.add("d", "true", cage='base = "none"'), 4),
        (lambda: farm.add("e", "true", deps=["no-such-package"]), 2),
        (lambda: farm.add("f", ""), 2),
        (lambda: (farm.recipes / "g.toml").symlink_to("gone"), 2),
    ]
    for number, (step, status) in enumerate(steps, 1):
        step()
        swept = farm.sweep()
        assert (swept["status"], len(swept["recipes"])) == (status, number)
    assert [recipe["broken"] for recipe in swept["recipes"]] == [False] * 4 + [True] * 3
    assert "no-such-package" in swept["by_name"]["e"]["reason"]
    assert [recipe["reused"] for recipe in swept["recipes"]] == [True] * 3 + [False] * 4


def test_options_hold_for_every_recipe(farm):
    farm.add("a", "cat /usr/include/zlib.h")
    assert farm.sweep()["status"] == 1
    assert farm.sweep("--dep", "zlib-dev")["status"] == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_resumes(farm, number):
    farm.add("a", "true")
    farm.add("b", "sleep 9876")
    with subprocess.Popen([*CAGEWORK, "sweep", *farm.words("-j", "1")], stderr=subprocess.PIPE) as sweep:
        eventually(lambda: saved(farm.database) == ["a"] and sleeping(), 90)
        sweep.send_signal(number)
        assert (sweep.wait(60), sweep.stderr.read()) == (130 if number == signal.SIGINT else -number, b"")
    eventually(lambda: not sleeping())
    farm.add("b", "true")
    assert [(recipe["verdict"], recipe["reused"]) for recipe in farm.sweep()["recipes"]] == [
        ("hermetic", True),
        ("hermetic", False),
    ]


def sleeping():
    return running("^sleep 9876$")


def test_progress_shows_on_a_terminal(farm):
    farm.add("a", "true", title="[bold]a")
    ours, theirs = pty.openpty()
    cagework(
        "sweep", *farm.words(), capture_output=False, stdout=subprocess.DEVNULL, stderr=theirs, env={"TERM": "xterm"}
    )
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"1/1" in shown
    assert b"[bold]a: hermetic" in shown


def test_the_default_database_is_private(farm):
    farm.add("a", "true")
    assert cagework("sweep", farm.recipes, env={"XDG_STATE_HOME": str(farm.folder)}).returncode == 0
    database = farm.folder / "cagework/sweep.sqlite"
    assert (saved(database), database.stat().st_mode & 0o777) == (["a"], 0o600)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "not a database"),
        ("CREATE TABLE accounts (name)", "another program"),
        ("PRAGMA application_id = 1667327845; PRAGMA user_version = 2", "version 2"),
    ],
)
def test_a_strange_database_is_left_as_it_is(farm, script, cause):
    farm.add("a", "true")
    if script:
        with contextlib.closing(sqlite3.connect(farm.database)) as connection:
            connection.executescript(script)
    else:
        farm.database.write_text("My notes, and not a database.\n" * 10)
    before = farm.database.read_bytes()
    result = cagework("sweep", *farm.words())
    assert (result.returncode, result.stderr.count("\n"), farm.database.read_bytes()) == (2, 1, before)
    assert cause in result.stderr


def test_bad_options_are_refused_before_building(farm):
    recipe = farm.add("a", "true")
    before = recipe.read_bytes()
    for words in (["-j", "0"], ["--html", recipe], ["--html", farm.folder / "no/page.html"], [farm.root]):
        result = cagework("sweep", "--database", farm.database, *words, farm.recipes)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert (recipe.read_bytes(), farm.database.exists()) == (before, False)
