"""Why a build may or may not read one path."""

import stat
from typing import NamedTuple

from cagework_core.errors import BadInput
from cagework_core.paths import is_covered, is_within
from cagework_core.text import show
from cagework_core.values.derivation import Attribution
from cagework_core.values.evidence import Denial
from cagework_core.values.policy import Access, Grant
from policy_svc.attribution import READING, Attributor
from policy_svc.derivation import Derivation
from policy_svc.own_rules import is_left_out, locate


class Explanation(NamedTuple):
    real: bytes
    links: tuple[bytes, ...]
    absent: str  # Why the build finds nothing there. Empty if it does.
    rules: tuple[Grant, ...]  # Each with the one path that covers this one.
    chain: tuple[str, ...]  # The dependency that brings it, and so on up to one that is declared or in the base.
    attribution: Attribution | None  # Of an attempt to read it, if no rule grants that.


def explain(derivation: Derivation, path: bytes) -> Explanation:
    if not path.startswith(b"/"):
        raise BadInput(f'"{show(path)}" is not an absolute path. Name it as the build sees it.')
    fs = derivation.setting.view
    real, links, exists = locate(path, fs)
    absent = "" if exists else "nothing has this name"
    for step in (*links, real):
        # A dependency's own files show wherever they lie.
        if step not in derivation.readable and is_left_out(step, derivation.own, derivation.setting.private):
            absent = "the cage leaves this part of the root out, unless a policy line names it"
        if is_covered(step, derivation.absent):
            absent = "it is undeclared, and a tool that reads all of this directory would stop at it"
    is_directory = stat.S_ISDIR(fs.resolve(real, follow=False).mode)
    rules = tuple(
        grant._replace(paths=(top,))
        for grant in derivation.policy.grants
        if not absent and (is_directory or grant.access != Access.LIST)
        for top in grant.paths
        if is_within(real, top)
    )
    attribution = None if rules else Attributor(derivation.setting).attribute(Denial(real, READING))
    return Explanation(real, links, absent, rules, _chain(derivation, real), attribution)


def _chain(derivation: Derivation, real: bytes) -> tuple[str, ...]:
    askers = {dependency.name: dependency.needed_by for dependency in derivation.dependencies}
    pairs = zip(derivation.dependencies, derivation.contents.files, strict=True)
    name = next((dependency.name for dependency, files in pairs if real in files), "")
    chain: dict[str, None] = {}
    while name and name not in chain:
        chain[name] = None
        name = askers.get(name, "")
    return tuple(chain)
