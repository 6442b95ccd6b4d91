"""Fetches the Debian sources that the recipes beside this file build. Run `python -m examples.debian.fetch`."""

from pathlib import Path

from tests.support.material import debian_source

RECIPES = Path(__file__).parent


def fetch(folder: Path = RECIPES) -> None:
    (folder / "sources").mkdir(exist_ok=True)
    for recipe in sorted(folder.glob("*.toml")):
        link = folder / "sources" / recipe.stem
        link.unlink(missing_ok=True)
        link.symlink_to(debian_source(recipe.stem))


if __name__ == "__main__":
    fetch()
