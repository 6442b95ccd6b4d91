"""The example sweep of real Debian sources."""

import shutil

import pytest

from examples.debian.fetch import RECIPES, fetch
from tests.support.command import report


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_real_sources(tmp_path):
    for recipe in RECIPES.glob("*.toml"):
        shutil.copy(recipe, tmp_path)
    fetch(tmp_path)
    swept = report("sweep", tmp_path, "--database", tmp_path / "sweep.sqlite", timeout=3600)
    recipes = {recipe["name"]: recipe for recipe in swept["recipes"]}
    assert swept["judged"] == len(recipes) >= 12
    assert not swept["verdicts"]["build_failed"]
    assert {recipes[name]["verdict"] for name in ("tree", "zlib", "cjson")} == {"hermetic"}
    assert recipes["libgpg-error"]["declare"][0] == "libreadline-dev"
