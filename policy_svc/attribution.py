"""For each denial: is it expected, and what could be declared to grant it?"""

import os
from functools import cached_property

from cagework_core.text import show
from cagework_core.values.derivation import Attribution, Attributions
from cagework_core.values.evidence import Denial
from cagework_core.values.policy import Expectation
from policy_svc import probes
from policy_svc.conflicts import conflicting
from policy_svc.expectations import Matcher, own_matcher, shipped_expectations, shipped_matcher
from policy_svc.fronts import Fronts
from policy_svc.places import is_covered_up
from policy_svc.setting import Setting

READING = ("fs.read_file",)
_GRANTED_BY_DECLARING = frozenset(("fs.read_file", "fs.execute"))


class Attributor:
    def __init__(self, setting: Setting, expectations: tuple[Expectation, ...] = ()) -> None:
        """A job's expectations, if given, stand in for those that its recipe has by now."""
        self._setting = setting
        self._expectations = expectations or setting.spec.own.expectations
        self._matched: set[Expectation] = set()

    def attribute_all(self, denials: tuple[Denial, ...]) -> Attributions:
        entries = tuple(map(self.attribute, denials))
        shipped = {entry.pattern for entry in shipped_expectations()}
        unmatched = (entry for entry in self._written if entry not in self._matched and entry.pattern not in shipped)
        return Attributions(entries, tuple(unmatched))

    def attribute(self, denial: Denial) -> Attribution:
        path = denial.path
        reads = bool(denial.blockers) and _GRANTED_BY_DECLARING.issuperset(denial.blockers)
        covering = self._own.covering(path, denial.peer)
        self._matched.update(covering)
        if reads and not covering:
            covering = self._shipped.covering(path)
        expectation = covering[0] if covering else probes.expectation_of(denial)
        in_root = path.startswith(b"/") and b"\0" not in path and not is_covered_up(path)
        provider, hint = self._provider(path) if reads and in_root else ("", "")
        return Attribution(provider, expectation, hint, by_program=bool(expectation and not covering))

    @cached_property
    def _written(self) -> list[Expectation]:
        """A printed policy has the shipped lines too. Read back as the user's own, they would also excuse writes."""
        shipped = {(entry.pattern, entry.why) for entry in shipped_expectations()}
        return [entry for entry in self._expectations if (entry.pattern, entry.why) not in shipped]

    @cached_property
    def _own(self) -> Matcher:
        return own_matcher(self._written, self._setting.view if self._written else self._setting.root)

    @cached_property
    def _shipped(self) -> Matcher:
        return shipped_matcher(self._setting.root.root)

    @cached_property
    def _declared_trees(self) -> set[str]:
        return {dependency.name for dependency in self._setting.trees}

    @cached_property
    def _fronts(self) -> Fronts:
        return Fronts(self._setting)

    @cached_property
    def _conflicts(self) -> dict[str, str]:
        return conflicting(self._setting)

    def _provider(self, path: bytes) -> tuple[str, str]:
        store, packages = self._setting.store, self._setting.packages
        for name in store.owners(path) if store else ():
            if name not in self._declared_trees:
                return _pastable(name), ""
        owner = next(iter(packages.owners(path)), "") if packages else ""
        if store:
            whose = f"; the root has it from the package {show(owner)}" if owner else ""
            return "", f"no entry of the store provides it{whose}"
        if not owner:
            return "", "no installed package owns it" if packages else ""
        if owner in self._conflicts:
            return "", f"its package {show(owner)} is in Build-Conflicts"
        if (front := self._fronts.of(path, owner)) != owner and front not in self._conflicts:
            return _pastable(front), f"of {show(owner)}, usually run by a link of {show(front)}"
        return _pastable(owner), ""


def _pastable(name: str) -> str:
    return name if name.isprintable() else show(os.fsencode(name))
