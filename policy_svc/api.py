"""The policy service's logic without gRPC. Imports wait until they are needed: `exec` and `confine` start from here."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from cagework_core.values.build import Build, Job
from cagework_core.values.derivation import (
    AttributeRequest,
    Attributions,
    DeriveRequest,
    ProfileRequest,
    Suggestion,
    SuggestRequest,
)
from cagework_core.values.policy import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from policy_svc.explanation import Explanation as Explanation
    from policy_svc.links import Lacking
    from policy_svc.links import Link as Link


def derive(request: DeriveRequest) -> Job:
    from policy_svc.derivation import Derivation
    from policy_svc.setting import Setting

    derivation = Derivation(Setting(request.build, request.whole_store))
    if not request.clean_room:
        return derivation.job()

    from policy_svc.clean_room import present_in

    return derivation.job(present_in(derivation))


def attribute(request: AttributeRequest) -> Attributions:
    from policy_svc.attribution import Attributor
    from policy_svc.setting import Setting

    return Attributor(Setting(request.build), request.expectations).attribute_all(request.denials)


def prepare_attribution(build: Build) -> None:
    """Does the slow part of `attribute` ahead of time, which is while the build runs."""
    from cagework_core.values.evidence import Denial
    from policy_svc.attribution import READING

    attribute(AttributeRequest(build, (Denial(b"/no such file", READING),)))


def suggest(request: SuggestRequest) -> Suggestion:
    from policy_svc.derivation import Derivation
    from policy_svc.setting import Setting
    from policy_svc.suggestion import Suggester

    return Suggester(Derivation(Setting(request.build))).suggest(request.used)


def with_declarations(file: bytes, names: Iterable[str]) -> tuple[bytes, bytes]:
    """The content of a recipe or a debian/control, as it is and with these dependencies added. Nothing is written."""
    from policy_svc import editing

    return editing.with_declarations(file, names)


def refuse_cycle(recipe: bytes, names: Iterable[str]) -> None:
    """Raises if, with these declarations added, the recipe and those beside it would depend on each other."""
    from policy_svc.dependencies import Resolver

    Resolver(None, os.path.dirname(recipe) or b".").refuse_cycle(recipe, map(os.fsencode, names))


def policy_text(build: Build, validate: Callable[[Policy], None] = lambda _: None) -> tuple[str, tuple[str, ...]]:
    """A build's policy, file by file with the causes, and the notes of its derivation."""
    from policy_svc.derivation import Derivation
    from policy_svc.printing import print_policy
    from policy_svc.setting import Setting

    derivation = Derivation(Setting(build))
    validate(derivation.policy)
    return print_policy(derivation.policy, derivation.setting.spec.own.syscalls), derivation.notes


def explain(build: Build, path: bytes) -> Explanation:
    """What grants a path of the view, or who provides it."""
    from policy_svc import explanation
    from policy_svc.derivation import Derivation
    from policy_svc.setting import Setting

    return explanation.explain(Derivation(Setting(build)), path)


def out_of_reach(build: Build, callers_path: bytes) -> tuple[str, ...]:
    """Notes on the programs and paths that the command names, and that the build cannot find."""
    from policy_svc.out_of_reach import Reach
    from policy_svc.setting import Setting

    return Reach(Setting(build)).notes(callers_path)


def lacking_links(build: Build, used: Iterable[bytes] | None = None) -> Lacking:
    """Undeclared packages' symlinks into the closure or, if they are given, to the files that a survey saw used."""
    from policy_svc.derivation import Derivation
    from policy_svc.links import Lacking
    from policy_svc.setting import Setting

    return Lacking(Derivation(Setting(build)), None if used is None else set(used))


def load_profile(name_or_path: str | bytes) -> Policy:
    """A shipped name, a policy file or an OCI seccomp file. Its paths stay as they were written."""
    from policy_svc import profile

    return profile.load_profile(os.fsencode(name_or_path))


def resolve_profile(request: ProfileRequest, *, in_service: bool = False) -> Policy:
    from policy_svc import workers

    return workers.resolve_profile(request, in_service=in_service)


def widen_for_loader(policy: Policy) -> Policy:
    """The policy with the syscalls that `resolve_profile` adds when it is given programs."""
    from policy_svc import workers

    return workers.widen_for_loader(policy)


def is_shipped(profile: str) -> bool:
    from policy_svc.profile import shipped_names

    return profile in shipped_names()


def remember(key: tuple[object, ...], derive: Callable[[Callable[[bytes], None]], Any]) -> Any:
    """`cache.cached`, for what decides a worker's cage."""
    from policy_svc import cache

    with cache.authentic_only():
        return cache.cached(key, derive)


def closure_listing(root: bytes, programs: list[bytes], explain: bool) -> tuple[list[str], list[str]]:
    """The programs' runtime closure as lines of policy text, and a message for each thing that it misses."""
    from policy_svc.elf.listing import list_closure

    return list_closure(root, programs, explain)
