"""The manual's examples work, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cagework.cli.main import COMMANDS, make_parser
from cagework_core.values.build import Document
from policy_svc.language import parse

CHECKOUT = Path(__file__).parents[2]
PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(*kinds):
    return [
        pytest.param(found[2], id=f"{page.name}:{found.string.count(chr(10), 0, found.start()) + 1}")
        for page in PAGES
        for found in FENCE.finditer(page.read_text())
        if found[1] in kinds
    ]


@pytest.fixture
def run(services, tmp_path):
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("debian"))
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return lambda *command: subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("block", blocks("console"))
def test_a_session_prints_what_it_shows(run, block):
    """Standard output is compared, and `...` stands for anything."""
    lines = block.splitlines(keepends=True)
    result = run("bash", "-c", "".join(line[2:] for line in lines if line.startswith("$ ")))
    shown = "".join(line for line in lines if not line.startswith("$ "))
    pattern = ".*".join(map(re.escape, re.split(r"^\.\.\.\n|\.\.\.", shown, flags=re.MULTILINE)))
    assert re.fullmatch(pattern, result.stdout, re.DOTALL), result.stdout + result.stderr


@pytest.mark.parametrize("block", blocks("python"))
def test_python_runs(run, block):
    result = run(sys.executable, "-c", block)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("block", blocks("policy"))
def test_a_policy_parses(block):
    assert parse(Document(block.encode(), "example")).grants


@pytest.mark.parametrize("block", [block for block in blocks("sh") if re.search(r"cagework [a-z]", block.values[0])])
def test_commands_have_the_options_shown(block):
    for line in block.replace("\\\n", " ").splitlines():
        words = shlex.split(re.split(r" (?:--|[&|>]\S*|\d?<\S*)(?: |$)", line)[0], comments=True)
        words = words[1:] if words[:1] == ["sudo"] else words
        if words[:1] == ["cagework"]:
            assert words[1] in COMMANDS
            assert make_parser(words[1:2]).parse_args(words[1:]).run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    def anchors(file):
        headings = re.findall(r"^#+ (.*)", FENCE.sub("", file.read_text()), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())):
        file = page.parent / target if target else page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (CHECKOUT / "README.md").read_text()
    assert [page.name for page in CHECKOUT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
