"""Applies a plan to the calling process, in steps, so that all which can fail comes before all which is final."""

import errno
import os
import resource
import stat
from typing import NamedTuple

from cage_svc.plan import Plan
from cagework_core.errors import Exhausted
from cagework_core.linux import landlock, seccomp


class Prepared(NamedTuple):
    ruleset: landlock.Ruleset
    missing: list[bytes]  # Paths that could not be opened, and so are not granted.


def prepare(plan: Plan, *, in_view: bool = False) -> Prepared:
    """Builds the ruleset. Rules bind to inodes, so every mount must be in place.

    In a view, paths hold no symlinks, and the caller must outlive the cage: an overlay makes a new inode for a
    hard-linked file whenever its dentry was evicted, so those files are left open to keep their rules.
    """
    ruleset, missing = landlock.Ruleset(plan.handled), []
    flags = os.O_PATH | (os.O_NOFOLLOW if in_view else 0)
    for rights, paths in plan.rules:
        for path in paths:
            try:
                target = os.open(path, flags)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                missing.append(path)
                continue
            except OSError as error:
                if error.errno == errno.EMFILE:
                    raise Exhausted("more granted files are hard links than `ulimit -Hn` allows to be open") from None
                raise
            status = ruleset.allow(target, rights)
            if not (in_view and status.st_nlink > 1 and stat.S_ISREG(status.st_mode)):
                os.close(target)
    return Prepared(ruleset, missing)


def restrict(plan: Plan, ruleset: landlock.Ruleset) -> None:
    ruleset.restrict_self(plan.restrict_flags)


def seal(plan: Plan) -> None:
    """The last step, so that a profile need not allow our own set-up calls."""
    for number, value in plan.limits:
        resource.setrlimit(number, (value, value))
    seccomp.install_filter(plan.program)
