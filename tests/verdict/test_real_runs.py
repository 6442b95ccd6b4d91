"""Reports and saved evidence of runs on the real kernel."""

import json
import re

from tests.support.command import cagework, report
from tests.verdict.cases import NASTY


def test_saved_evidence_and_lines_are_judged_as_the_run_was(services, src, outside, tmp_path):
    names = [bytes(outside) + b"/" + name.replace(b"/", b"|") for name in NASTY]
    for name in names:
        open(name, "x").close()
    build = ["--base", "shell", "--", "sh", "-c", f'for f in {outside}/*; do true <"$f"; done; true']
    evidence, line, policy = tmp_path / "evidence.json", tmp_path / "line", tmp_path / "pasted.policy"

    checked = report("check", "--evidence", evidence, *build)
    found = {bytes.fromhex(entry.get("path_hex", entry["path"].encode().hex())) for entry in checked["denials"]}
    assert (checked["verdict"], found) == ("impure", set(names))
    assert report("classify", evidence, *build) == checked | {"log": ""}

    line.write_text(cagework("classify", evidence, "--format", "hammerd", *build).stdout)
    assert len(json.loads(line.read_text())["denials"]) == checked["evidence"]["kernel_denials"] - 1

    # The lines that the report offers are all that it takes, whatever the names.
    policy.write_text("\n".join(re.findall(r"(?m)^  expect .*", cagework("classify", evidence, *build).stdout)))
    for saved in (evidence, line):
        assert report("classify", saved, "--policy", policy, *build)["verdict"] == "hermetic"


def test_the_expectation_offered_for_a_recipe_works(services, src, outside):
    (outside / 'a [b]* "c" é').touch()
    recipe = src / "demo.toml"
    recipe.write_text(f"[build]\nscript = 'cat {outside}/* || true'\n[cage]\n")
    first = cagework("check", recipe)
    assert first.returncode == 1
    recipe.write_text(recipe.read_text() + re.search("expect = .*", first.stdout)[0])
    assert cagework("check", recipe).returncode == 0


def test_a_run_with_a_dependency_does_not_speak_for_a_build_without(services, src, tmp_path):
    evidence = tmp_path / "evidence.json"
    assert report("check", "--evidence", evidence, "--dep", "make", "--", "make", "--version")["verdict"] == "hermetic"
    assert report("classify", evidence, "--dep", "make")["verdict"] == "hermetic"
    narrower = report("classify", evidence)
    assert narrower["verdict"] == "no_evidence"
    assert "/usr/bin/make" in narrower["reason"]


def test_an_undeclared_command_is_named_with_its_provider(services, src):
    refused = report("check", "--", "make", "--version")
    assert (refused["verdict"], refused["denials"]) == ("no_evidence", [])
    assert refused["remedy"].startswith("The cage denied it /usr/bin/make. Declare make.")
