"""From a build to the job that the cage runs."""

import hashlib
from collections.abc import Iterable
from functools import cached_property

from cagework_core.text import show
from cagework_core.values.build import Job, Layer, Listed, View
from cagework_core.values.policy import Access, Grant, Policy
from policy_svc.bases import runtime
from policy_svc.conflicts import conflict_notes, conflicting
from policy_svc.contents import Paths, contents_of
from policy_svc.drop_ins import undeclared_drop_ins
from policy_svc.expectations import shipped_expectations
from policy_svc.own_rules import resolve_rules
from policy_svc.places import CONTRACT_GRANTS, is_covered_up, readable_by
from policy_svc.profile import load_profile
from policy_svc.providers.provider import Dependency
from policy_svc.setting import Setting
from policy_svc.spec import PROFILE, check_places


class Derivation:
    """The policy of a build in full: every file under the dependency that brings it."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.dependencies = [*setting.base_packages, *setting.dependencies]
        self.contents = contents_of(setting, [*self.dependencies, *setting.offered])
        if setting.offered:  # They are in the view, and neither granted nor the user's concern.
            files = self.contents.files[: len(self.dependencies)]
            self.contents = self.contents._replace(files=files, loose=files, whole=(), listed=((), ()), notes=())
        self.runtime = runtime(setting.base_name, setting.root)
        self.base_grants = tuple(grant for grant in self.runtime.grants if self._shows(grant.paths[0]))
        own = setting.spec.own
        self.own = resolve_rules(own.grants, setting.view, setting.private)
        conflicts = conflict_notes(conflicting(setting), self.dependencies)
        self.notes = (*setting.spec.notes, *conflicts, *self.runtime.notes, *self.contents.notes, *self.own.notes)
        profile = load_profile(PROFILE)
        self.policy = Policy(
            grants=self._grants(self.contents.files),
            expectations=(*own.expectations, *shipped_expectations()),
            syscalls=(*profile.syscalls, *own.syscalls),
            network=own.network,
            limits=tuple({limit.resource: limit for limit in (*profile.limits, *own.limits)}.values()),
            needs=tuple(dict.fromkeys((*profile.needs, *own.needs))),
            name=profile.name,
        )
        self.readable = readable_by(self.policy.grants)
        self.absent = tuple(undeclared_drop_ins(setting.view, self.readable))

    @cached_property
    def digest(self) -> str:
        return digest(self.policy)

    def job(self, present: Paths = ()) -> Job:
        spec, contents = self.setting.spec, self.contents
        check_places(spec)
        layers = tuple(Layer(*placement) for placement in contents.placements)
        whole = [Grant(Access.RO, contents.whole, "directories that hold nothing but files of the dependencies")]
        return Job(
            name=spec.name,
            view=View(self.setting.root.root, layers, contents.kept_links, self.own.exposed, present, self.absent),
            policy=self.policy._replace(grants=self._grants(contents.loose, whole)),
            policy_digest=self.digest,
            src=spec.src,
            out=spec.out,
            command=spec.command,
            env=tuple(name + b"=" + value for name, value in spec.env.items()),
            timeout=spec.timeout,
            declared=tuple(dict.fromkeys(show(declaration.name) for declaration in self.setting.declarations)),
            declared_in=spec.control or spec.recipe,
            declared_as="control" if spec.control else "recipe" if spec.recipe else "",
            notes=self.notes,
            listed=Listed(*contents.listed),
        )

    def _shows(self, path: bytes) -> bool:
        """Whether the view has the root's own entry at this path, and not a dependency's."""
        setting = self.setting
        return not is_covered_up(path) and (
            setting.view is setting.root
            or setting.view.resolve(path, follow=False) == setting.root.resolve(path, follow=False)
        )

    def _grants(self, files: Iterable[Paths], more: Iterable[Grant] = ()) -> tuple[Grant, ...]:
        in_base = len(self.setting.base_packages)
        derived = (
            Grant(Access.RO, paths, _cause(dependency, self.setting.base_name if number < in_base else ""))
            for number, (dependency, paths) in enumerate(zip(self.dependencies, files, strict=True))
        )
        grants = (*CONTRACT_GRANTS, *self.base_grants, *derived, *more, *self.own.grants)
        return tuple(grant for grant in grants if grant.paths)


def _cause(dependency: Dependency, base: str) -> str:
    cause = show(dependency.name) + (f", needed by {show(dependency.needed_by)}" if dependency.needed_by else "")
    return f"base {base}: {cause}" if base else cause


def digest(policy: Policy) -> str:
    """Of what is allowed, whatever the order, the grouping and the causes of the rules."""
    total = hashlib.sha256()
    for access in Access:
        # Not a set: each grant's paths are in order already, which makes the sort quick.
        paths = dict.fromkeys(path for grant in policy.grants if grant.access == access for path in grant.paths)
        total.update(b"%d %d\0%s\0" % (access, len(paths), b"\0".join(sorted(paths))))
    calls = [" ".join(line.text.split()) for line in policy.syscalls]
    total.update(ascii((calls, int(policy.network), sorted(map(tuple, policy.limits)), sorted(policy.needs))).encode())
    return f"sha256:{total.hexdigest()}"
