"""The options that describe a build, which most commands share."""

import argparse
import os
from collections.abc import Callable
from typing import Any

from cagework.builds import make_build
from cagework_core.errors import BadInput
from cagework_core.text import show
from cagework_core.values.build import Build


def add_build_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The build's command follows --, unless the recipe has a script."
    parser.set_defaults(command=[])
    parser.add_argument("recipe", nargs="?", metavar="RECIPE", help="a recipe file; options add to it")
    add = parser.add_argument_group("the build").add_argument
    add("--src", metavar="DIR", help="the sources or their archive, copied to /src (default: .)")
    add("--out", metavar="DIR", help="keep /out in this missing or empty directory")
    add("--control", metavar="FILE", help="declare the build dependencies of this debian/control")
    add_shared_options(add)


def add_shared_options(add: Callable[..., object]) -> None:
    """The options that can hold for many recipes at once."""
    add("--root", metavar="DIR", help="the root file system (default: /)")
    add(
        "--dep",
        metavar="NAME_OR_DIR",
        action="append",
        default=[],
        help="a package of the root, an entry of the store or, with a slash, a tree (repeats)",
    )
    add("--store", metavar="DIR", help="a directory of trees named NAME or HEX-NAME")
    add("--base", metavar="NAME", help="none, shell, autotools, essential or build-essential")
    add("--policy", metavar="FILE", action="append", default=[], help="more policy lines (repeats)")
    add("--env", metavar="NAME=VALUE", action="append", default=[], help="add to the fixed environment (repeats)")
    add("--timeout", metavar="SECONDS", type=float, help="kill the build after this long")


def build_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options as the Python API takes them."""
    for entry in arguments.env:
        if "=" not in entry or entry.startswith("="):
            raise BadInput(f'--env takes NAME=VALUE, and not "{show(entry)}"')
    if arguments.recipe and not arguments.command:
        _refuse_command(arguments.recipe)
    same = ("command", "recipe", "root", "src", "out", "store", "control", "base", "policy", "timeout")
    env = dict(entry.split("=", 1) for entry in arguments.env)
    return {name: getattr(arguments, name) for name in same} | {"deps": arguments.dep, "env": env}


def _refuse_command(recipe: str) -> None:
    """In `cagework check make`, the word stands where a recipe does."""
    if os.path.isdir(recipe):
        raise BadInput(f"{show(recipe)}: a directory is no recipe. Sources go after --src, and the command after --")
    if not recipe.lower().endswith(".toml") and (not os.path.exists(recipe) or _is_program(recipe)):
        raise BadInput(f"{show(recipe)}: no such recipe. The command to run goes after --")


def _is_program(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK | os.X_OK):
        return False
    with open(path, "rb") as file:
        return file.read(4).startswith((b"#!", b"\x7fELF"))


def build_of(arguments: argparse.Namespace) -> Build:
    return make_build(**build_keywords(arguments))
