"""`cagework classify`, on files as `check` writes them and as people then save them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cagework_core.errors import BadInput
from cagework_core.values.build import Build, Document
from cagework_core.values.derivation import DeriveRequest
from cagework_core.values.evidence import Gap, Outcome
from policy_svc import api as policy
from tests.policy.roots import make
from tests.support.command import cagework, report
from tests.verdict.cases import BUILT, CASES, NASTY, built, case, denied, nasty_case, rendered
from verdict_svc import api

VERSION_1 = Path(__file__).with_name("evidence-v1.json")
MOTD = denied(b"/etc/motd")
LINE = {
    "estado": "Impuro",
    "canario_visto": True,
    "contador_kernel": 2,
    "denials": [{"blockers": "fs.read_file", "path": "/etc/motd"}],
}


class Site:
    """A small root and a store, with runs saved on them."""

    def __init__(self, folder):
        self.folder, self.root, self.store = folder, folder / "root", folder / "store"
        self.file = folder / "saved.json"
        files = "root/etc/motd root/usr/bin/tool store/zlib/usr/include/zlib.h store/tool2/usr/bin/tool"
        for name in (*files.split(), "store/doc/usr/share/doc/x", "store/doc/usr/share/doc/y"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(name)
        make(self.root, "tmp/sdk/file", "run/sdk/file", "srv/home/me/file", "home -> srv/home")

    def job(self, lines="", deps=()):
        places = {"root": bytes(self.root), "store": bytes(self.store), "directory": bytes(self.folder)}
        policies = (Document(lines.encode(), "run.policy"),)
        return policy.derive(
            DeriveRequest(Build(**places, base="none", deps=deps, policies=policies, command=(b"make",)))
        )

    def save(self, subject, **options):
        job = self.job(**options)
        self.file.write_bytes(api.dump_evidence(job, subject))

    def classify(self, *words, lines="", run=report):
        (self.folder / "now.policy").write_text(lines)
        build = ["--root", self.root, "--store", self.store, "--base", "none", "--policy", self.folder / "now.policy"]
        return run("classify", self.file, *build, *words)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_an_expectation_changes_the_verdict_and_not_the_hash(site):
    site.save(case(MOTD, denied(b"/usr/include/zlib.h")))
    before = site.classify()
    assert (before["verdict"], before["status"], before["declare"]) == ("impure", 1, ["zlib"])
    after = site.classify(lines="# expect /etc/motd\nexpect /usr/include/*.h")
    assert (after["verdict"], after["status"]) == ("hermetic", 0)
    assert before["output_hash"] == after["output_hash"] == BUILT.output_hash


@pytest.mark.parametrize(
    ("then", "now", "words"),
    [
        ("ro /etc/motd", "", "granted more than this build: /etc/motd"),
        ("ro /etc", "ro /etc/motd", "granted more than this build: /etc"),
        ("rw /etc/motd", "ro /etc", "granted more than this build: /etc/motd"),
        ("ro /tmp/sdk", "", "granted more than this build: /tmp/sdk"),
        ("rw /tmp/sdk", "ro /tmp/sdk", "granted more than this build: /tmp/sdk"),
        ("list /run/sdk", "", "granted more than this build: /run/sdk"),
        ("ro /run/sdk", "ro /", "granted more than this build: /run/sdk"),
        ("ro /home/me", "ro /srv", "granted more than this build: /srv/home/me"),
        ("network loopback", "", "loopback network"),
        ("syscall allow ptrace", "", "syscall rules"),
    ],
)
def test_a_run_that_was_granted_more_is_no_evidence(site, then, now, words):
    site.save(case(), lines=then)
    assert site.classify(lines=then)["verdict"] == "hermetic"
    narrower = site.classify(lines=now)
    assert (narrower["verdict"], narrower["status"]) == ("no_evidence", 4)
    assert words in narrower["reason"]


def test_a_run_that_was_granted_less_still_counts(site):
    site.save(case(), lines="ro /etc/motd\nro /tmp/sdk/file\nro /home/me/file")
    wider = "rw /etc\nro /tmp/sdk\nro /home/me\nnetwork loopback"
    assert site.classify("--dep", "zlib", lines=wider)["verdict"] == "hermetic"


def test_a_dependency_dropped_since_is_no_evidence(site):
    site.save(case(), deps=(b"zlib",))
    assert site.classify("--dep", "zlib")["verdict"] == "hermetic"
    assert site.classify()["verdict"] == "no_evidence"


def test_another_file_under_a_granted_name_is_no_evidence(site):
    site.save(case(), lines="ro /usr/bin/tool")
    assert "other files under the same names: /usr/bin/tool" in site.classify("--dep", "tool2")["reason"]


def test_another_root_or_command_is_no_evidence(site):
    site.save(case())
    assert site.classify("--", "make")["verdict"] == "hermetic"
    assert "another command" in site.classify("--", "make", "check")["reason"]
    site.root = Path(shutil.copytree(site.root, site.folder / "other"))
    assert "another root" in site.classify()["reason"]


def test_a_declaration_made_since_does_not_undo_a_denial(site):
    site.save(case(denied(b"/usr/include/zlib.h")))
    again = site.classify("--dep", "zlib")
    assert again["verdict"] == "impure"
    assert "Only a new check" in again["notes"][0]


def test_the_sources_may_be_gone_and_the_output_full(site):
    site.save(case())
    assert site.classify("--src", site.folder / "gone", "--out", site.root)["verdict"] == "hermetic"


@pytest.mark.parametrize(
    ("subject", "from_file", "from_line"),
    [
        (case(MOTD), "hermetic", "hermetic"),
        (case(MOTD, outcome=BUILT._replace(exit_status=2)), "build_failed", "build_failed"),
        (case(MOTD, outcome=BUILT._replace(timed_out=True)), "build_failed", "build_failed"),
        (case(outcome=BUILT._replace(exit_status=2)), "build_failed", "no_evidence"),
        (case(MOTD, outcome=built({"a": "1"}), clean_rooms=(built({"a": "2"}),)), "impure", "no_evidence"),
        (case(outcome=Outcome(started=False, exit_status=127)), "no_evidence", "no_evidence"),
        (case()._replace(evidence=case().evidence._replace(gap=Gap.READER_LOST)), "no_evidence", "no_evidence"),
    ],
)
def test_expecting_every_denial_certifies_no_more_than_the_run_showed(site, subject, from_file, from_line):
    site.save(subject)
    assert site.classify(lines="expect /etc/motd")["verdict"] == from_file
    site.file.write_text(rendered(subject, "hammerd"))
    assert site.classify(lines="expect /etc/motd")["verdict"] == from_line


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, "hermetic"),
        ({"contador_kernel": 3}, "no_evidence"),
        ({"contador_kernel": 1}, "no_evidence"),
        ({"contador_kernel": None}, "no_evidence"),
        ({"canario_visto": False, "contador_kernel": 1}, "no_evidence"),
        ({"estado": "SinEvidencia"}, "no_evidence"),
        ({"contador_kernel": 1, "denials": []}, "no_evidence"),
        (
            {"estado": "Hermetico", "denials": [{"blockers": "fs.read_file", "path": "/x", "class": "expected"}]},
            "impure",
        ),
    ],
)
def test_a_hammerd_line_must_add_up(site, change, verdict):
    site.file.write_text(json.dumps(LINE | change))
    assert site.classify(lines="expect /etc/motd")["verdict"] == verdict


def test_a_line_from_standard_input_comes_back_with_its_classes(site):
    result = cagework(
        "classify", "-", "--root", site.root, "--base", "none", "--format", "hammerd", input=json.dumps(LINE)
    )
    assert json.loads(result.stdout) == LINE | {"denials": [LINE["denials"][0] | {"class": "irreducible"}]}


def test_every_case_and_name_survives_saving(site):
    job = site.job()
    for subject in (*CASES.values(), *map(nasty_case, NASTY)):
        site.file.write_bytes(api.dump_evidence(job, subject))
        saved = api.load_evidence(str(site.file))
        assert (saved.case.evidence, saved.case.outcome) == (subject.evidence, subject.outcome)
        assert (saved.case.clean_rooms, saved.case.name) == (subject.clean_rooms, subject.name)
        site.file.write_text(rendered(subject, "hammerd"))
        from_line = api.load_evidence(str(site.file)).case.evidence.denials
        assert {(d.path, d.peer, d.count) for d in from_line} == {
            (d.path, d.peer, d.count) for d in api.judge(subject).denials
        }


def test_version_1_always_opens():
    saved = api.load_evidence(str(VERSION_1))
    assert [(d.path, d.peer, d.count) for d in saved.case.evidence.denials] == [
        (b"/usr/include/zlib.h", "", 2),
        (b"/etc/caf\xe9 100%", "", 1),
        (b"", "127.0.0.1:53", 1),
    ]
    assert (saved.cage.root, saved.cage.command, len(saved.cage.layers)) == (b"/srv/root", (b"make",), 1)
    judged = api.judge(saved.case)
    assert (judged.verdict, judged.records, judged.confirmed, judged.exit_status) == ("impure", 5, True, 0)


def test_a_file_saved_on_windows_reads_alike(site):
    site.file.write_bytes(b"\xef\xbb\xbf" + VERSION_1.read_bytes().replace(b"\n", b" \r\n"))
    assert api.load_evidence(str(site.file)) == api.load_evidence(str(VERSION_1))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "saved.json: it is empty"),
        ('{\n"estado": ', "saved.json:2: not one JSON document"),
        (json.dumps(LINE) + "\n" + json.dumps(LINE), "saved.json:2: not one JSON document: more follows"),
        (json.dumps(LINE).encode("utf-16"), "saved.json:1: not UTF-8"),
        ("[" * 100_000, "nested too deeply"),
        ('{"schema": 1, "verdict": "hermetic"}', "neither a file from"),
        ('{"cagework_evidence": 2}', "version 2"),
        ('{"denials": [1], ' + json.dumps(LINE)[1:], '"denials" is given twice'),
        (json.dumps(LINE | {"contador_kernel": True}), "contador_kernel must be a whole number"),
        (json.dumps(LINE | {"canario_visto": "false"}), "canario_visto must be true or false"),
        (json.dumps(LINE | {"denials": [{"path": "/x"}]}), "denials[0].blockers is missing"),
        (json.dumps(LINE).replace("/etc/motd", "/usr/lib/locale/../../../etc/motd"), "no path as the kernel writes"),
        (VERSION_1.read_text().replace('"exit_status"', '"status"'), "outcome.exit_status is missing"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_bad_input_gets_one_line(site, content, cause):
    site.file.write_bytes(os.fsencode(content))
    result = site.classify(run=cagework)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.data())
def test_any_damage_is_bad_input_or_judged(tmp_path_factory, data):
    document = holder = json.loads(VERSION_1.read_text())
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not isinstance(holder[key], dict | list) or not holder[key] or data.draw(st.integers(0, 3)) == 0:
            break
        holder = holder[key]
    holder[key] = data.draw(st.sampled_from([None, -1, 2**70, 1.5, True, "", "\ud800", "\0", [], [[]], {}]))
    file = tmp_path_factory.getbasetemp() / "damaged.json"
    file.write_text(json.dumps(document))
    try:
        saved = api.load_evidence(str(file))
    except BadInput as error:
        assert str(error).isprintable()
    else:
        assert json.loads(rendered(saved.case, "json"))["verdict"] != "hermetic"


def test_it_imports_no_grpc(site):
    site.save(case())
    command = [sys.executable, "-X", "importtime", "-m", "cagework"]
    result = site.classify(
        run=lambda *words: subprocess.run([*command, *words], capture_output=True, text=True, check=True)
    )
    assert "verdict_svc.judge" in result.stderr
    assert "grpc" not in result.stderr
