"""The examples in the pages on policies and recipes."""

import os
import re

from cagework_core.values.policy import Network
from tests.policy.roots import derive, make
from tests.support.apt import CHECKOUT
from tests.support.command import cagework


def example(page, language):
    return re.search(rf"(?s)```{language}\n(.*?)```", (CHECKOUT / "docs" / page).read_text())[1]


def test_the_policy():
    policy = derive(policy=example("policies.md", "policy")).policy
    assert (policy.network, policy.expectations[0].pattern) == (Network.LOOPBACK, b"/usr/bin/gcc")


def test_the_recipe(tmp_path):
    make(tmp_path, "src/zlib/", "recipes/")
    (tmp_path / "recipes/zlib.toml").write_text(example("recipes.md", "toml"))
    job = derive(recipe=tmp_path / "recipes/zlib.toml")
    assert (job.declared, job.src) == (("make", "gcc", "libc6-dev"), bytes(tmp_path / "src/zlib"))


def test_why():
    def general(text):
        return re.sub(r"gcc-\d+", "gcc-N", text.replace(os.uname().machine, "x86_64"))

    for command, output in re.findall(r"\$ cagework (.*)\n([^$]*)", example("policies.md", "console")):
        assert general(cagework(*command.split()).stdout) == general(output)
