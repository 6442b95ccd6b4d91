"""A build's Landlock rules. Looking up thousands of files in a new overlay is most of what a check costs."""

import os
import stat
from collections.abc import Callable, Iterable

from cage_svc.apply import Prepared, open_granted
from cage_svc.build.helper import Helper, deal
from cage_svc.plan import Plan
from cagework_core.errors import CageworkError
from cagework_core.linux import landlock

_WORTH_A_HELPER = 600
_GRANTED_WHOLE = (b"/src/", b"/out/")  # A rule there adds nothing, unless a symlink among the sources steers it.


def prepare(plan: Plan, meanwhile: Callable[[], None]) -> Prepared:
    """Every mount must be in place, and the caller must outlive the cage. `meanwhile` may only fill /src."""
    rules = _Rules(plan)
    total = len(rules.paths)
    if total < _WORTH_A_HELPER:
        meanwhile()
        rules.add_all(range(total))
    else:
        turns = deal(total)
        helper = Helper("add the rules", lambda: rules.help_with(turns))
        meanwhile()
        rules.add_all(turns)
        rules.add_all(helper.result())
    return Prepared(rules.ruleset, [rules.paths[index] for index in sorted(rules.missing)])


class _Rules:
    def __init__(self, plan: Plan) -> None:
        self.ruleset = landlock.Ruleset(plan.handled)
        self.paths: list[bytes] = []
        self.missing: list[int] = []
        self._rights: list[int] = []
        self._exact = plan.exact
        for rights, paths in plan.rules:
            self.paths += (kept := [path for path in paths if not path.startswith(_GRANTED_WHOLE)])
            self._rights += [rights] * len(kept)

    def add_all(self, indexes: Iterable[int]) -> None:
        for index in indexes:
            self._add(index)

    def help_with(self, indexes: Iterable[int]) -> list[int]:
        """Returns the rules that the supervisor has to add again, to keep what they leave or to meet their error."""
        handed_back = []
        for index in indexes:
            try:
                if self._add(index):
                    continue
            except CageworkError, OSError:
                pass
            handed_back.append(index)
        return handed_back

    def _add(self, index: int) -> bool:
        """Whether that leaves nothing in this process."""
        if (target := open_granted(self.paths[index], exact=self._exact)) is None:
            self.missing.append(index)
            return False
        status = self.ruleset.allow(target, self._rights[index])
        # An overlay makes a new inode for a hard-linked file once its dentry is evicted. Left open, it keeps its rule.
        if status.st_nlink > 1 and stat.S_ISREG(status.st_mode):
            return False
        os.close(target)
        return True
