"""A build with its recipe read, its options applied and every value checked."""

import os
from typing import NamedTuple

from cagework_core import contract
from cagework_core.errors import BadInput
from cagework_core.text import show
from cagework_core.values.build import Build, Document
from cagework_core.values.policy import Expectation, Network, Policy
from policy_svc.language import parse
from policy_svc.profile import extend

PROFILE = b"build"
MAX_TIMEOUT = 10**8
MAX_DEPENDENCIES = 100_000


class Declaration(NamedTuple):
    name: bytes
    folder: bytes  # What a tree's path is relative to.
    origin: str  # The recipe that declares it, or nothing for an option.


class Spec(NamedTuple):
    """Its paths are absolute."""

    name: str
    root: bytes
    src: bytes
    out: bytes
    store: bytes
    recipe: bytes
    control: bytes
    base: str
    declarations: tuple[Declaration, ...]
    own: Policy  # The user's lines alone, with their paths as written.
    env: dict[bytes, bytes]
    timeout: float
    command: tuple[bytes, ...]
    notes: tuple[str, ...]


def read_spec(build: Build) -> Spec:
    paths = (build.directory, build.recipe, build.root, build.src, build.out, build.store, build.control, *build.deps)
    if any(b"\0" in word for word in (*paths, *build.env, *build.command)):
        raise BadInput("a path, a name, a variable or a word of the command holds a NUL byte")
    directory = build.directory if os.path.isabs(build.directory) else os.path.abspath(build.directory)

    def place(path: bytes) -> bytes:
        return path and os.path.join(directory, path)

    name, recipe, expectations, notes = "", Build(), tuple[Expectation, ...](), tuple[str, ...]()
    if build.recipe:
        from policy_svc.recipe import read_recipe

        name, recipe, expectations, notes = read_recipe(build.recipe, directory)
    src = os.path.realpath(place(build.src) or recipe.src or directory)
    declarations = (
        *(Declaration(dep, recipe.directory, show(build.recipe)) for dep in recipe.deps),
        *(Declaration(dep, directory, "") for dep in build.deps),
    )
    if len(declarations) > MAX_DEPENDENCIES:
        raise BadInput(f"more than the limit of {MAX_DEPENDENCIES:,} dependencies")
    if not 0 <= (timeout := build.timeout or recipe.timeout) <= MAX_TIMEOUT:
        raise BadInput(f"the timeout must be from 0 to {MAX_TIMEOUT:,} seconds, not {timeout:g}")
    return Spec(
        name=name or show(os.path.basename(src)),
        root=place(build.root) or recipe.root or b"/",
        src=src,
        out=build.out and os.path.realpath(place(build.out)),
        store=place(build.store) or recipe.store,
        recipe=place(build.recipe),
        control=place(build.control),
        base=(build.base or recipe.base).strip().lower(),
        declarations=declarations,
        own=_own_policy(expectations, (*recipe.policies, *build.policies)),
        env=_environment((*recipe.env, *build.env)),
        timeout=timeout,
        command=build.command or recipe.command,
        notes=notes,
    )


def check_places(spec: Spec) -> None:
    """What only a job needs: evidence can be judged after the sources are gone."""
    if not os.path.isdir(spec.src) and not os.path.isfile(spec.src):
        cause = "neither a directory nor an archive" if os.path.exists(spec.src) else "missing"
        raise BadInput(f"{show(spec.src)}: the sources are {cause}")
    existing = spec.out
    while existing and not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    if existing and not os.path.isdir(existing):
        raise BadInput(f"{show(existing)}: not a directory, so the output cannot be kept there")


def _own_policy(expectations: tuple[Expectation, ...], documents: tuple[Document, ...]) -> Policy:
    parsed = [parse(document) for document in documents]
    for rules in parsed:
        if rules.network and rules.network[0] == Network.HOST:
            raise BadInput(f'{rules.network[1]}: a build cannot have the host\'s network. Use "none" or "loopback".')
        if rules.profile and rules.profile[0].lower() != PROFILE:
            raise BadInput(f'{rules.profile[1]}: a build always starts from the profile "build"')
    return extend(Policy(expectations=expectations), parsed)


def _environment(settings: tuple[bytes, ...]) -> dict[bytes, bytes]:
    env = dict(contract.ENVIRONMENT)
    for setting in settings:
        name, equals, value = setting.partition(b"=")
        if not name or not equals:
            raise BadInput(f'"{show(setting)}" does not set a variable. Write NAME=VALUE.')
        env[name] = value
    return env
