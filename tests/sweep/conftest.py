import json
import shutil

import pytest

from tests.support import musl_root
from tests.support.command import report


class Farm:
    """Recipes on a small root of their own, which nothing else on the host can change."""

    def __init__(self, folder):
        self.folder, self.recipes, self.database = folder, folder / "recipes", folder / "sweep.sqlite"
        self.root = shutil.copytree(musl_root.build(), folder / "root", symlinks=True)
        self.recipes.mkdir()

    def add(self, name, script, deps=(), cage="", title=None):
        source = self.folder / "sources" / name
        source.mkdir(parents=True, exist_ok=True)
        path = self.recipes / f"{name}.toml"
        path.write_text(
            f'name = {json.dumps(title or name)}\n[source]\npath = "../sources/{name}"\n'
            f"[deps]\nbuild = {json.dumps(list(deps))}\n[build]\nscript = {json.dumps(script)}\n"
            f'[cage]\nroot = "../root"\n{cage}\n'
        )
        return path

    def add_one_of_each(self):
        self.add("clean", "echo built > /out/result")
        self.add("declarable", "cat /usr/include/zlib.h || true")
        self.add("both", "cat /usr/include/zlib.h /etc/stray || true")
        self.add("failing", "echo the last words; exit 7")
        (self.root / "etc/stray").write_text("No package owns this.\n")

    def words(self, *more):
        return [self.recipes, "--database", self.database, *more]

    def sweep(self, *more, **options):
        answer = report("sweep", *self.words(*more), **options)
        return answer | {"by_name": {recipe["name"]: recipe for recipe in answer["recipes"]}}


@pytest.fixture
def farm(tmp_path, services):
    return Farm(tmp_path)
