"""What the host lets this instance give: the accounts that workers may have, and a ceiling on every cage."""

import functools
import os
from collections.abc import Iterable, Sequence

from cage_svc.launcher.identity import Account
from cage_svc.plan import syscalls_of
from cagework_core import contract, paths
from cagework_core.errors import Refused
from cagework_core.linux import files
from cagework_core.policy_text import quote_path
from cagework_core.text import show
from cagework_core.values.build import Job
from cagework_core.values.policy import Access, Policy
from cagework_core.values.run import Mode

_COVERING = {Access.LIST: tuple(Access), Access.RO: (Access.RO, Access.RW), Access.RW: (Access.RW,)}
_A_BUILDS_OWN = frozenset((*contract.WRITABLE, *contract.REPLACED, *contract.MADE_UP))


class HostGrant:
    """Paths are compared as they are spelt. That is sound because cages then open them without following a symlink."""

    def __init__(
        self, ceiling: Policy | None = None, accounts: Sequence[Account] = (), services: Sequence[bytes] = ()
    ) -> None:
        self.ceiling = ceiling
        self.accounts = accounts
        self.services = services  # Directories that workers get only by naming them.
        grants = ceiling.grants if ceiling else ()
        self._trees = {
            access: {path for grant in grants if grant.access in covering for path in grant.paths}
            for access, covering in _COVERING.items()
        }

    def account(self, user: str) -> Account | None:
        """None is the instance's own."""
        if found := next((account for account in self.accounts if user in (account.name, str(account.uid))), None):
            return None if found.uid == os.geteuid() else found
        if user in ("", str(os.geteuid())):
            return None
        allowed = ", ".join(account.name for account in self.accounts) or "no other user (see `up --allow-user`)"
        raise Refused(f'this instance may not run workers as "{show(user)}". It allows {allowed}')

    def admit_opt_out(self) -> None:
        if self.ceiling:
            raise Refused("this instance has a ceiling, so it runs nothing unconfined")

    def admit_worker(self, policy: Policy) -> Policy:
        """The policy, with those of the ceiling's limits and needs that it lacks."""
        for grant in policy.grants:
            self._admit_paths(grant.access, grant.paths, grant.origin or grant.why)
        return self._admit_rest(policy)

    def admit_build(self, job: Job, mode: Mode) -> Job:
        """A build's paths are those of its view, so what counts is all of the host that can show through it."""
        if not self.ceiling:
            return job
        root = self.admit_source(job.view.root, is_root=True)
        for layer in job.view.layers:
            self.admit_source(layer.source)
        self._admit_paths(Access.RO, [os.path.realpath(job.src)], "the sources")
        self._admit_paths(Access.RW, [os.path.realpath(job.out)] if job.out else [], "the output")
        if root == b"/":
            self._admit_paths(Access.RO, [root] if mode is Mode.SURVEY else [], "a survey")
            for grant in job.policy.grants:
                # What a build writes here is a copy. What a layer brings was admitted with it.
                shown = (p for p in grant.paths if not paths.is_covered(p, _A_BUILDS_OWN) and _may_exist(p))
                access = Access.LIST if grant.access is Access.LIST else Access.RO
                self._admit_paths(access, shown, grant.origin or grant.why)
        self._admit_exposed(job, root)
        return job._replace(policy=self._admit_rest(job.policy))

    def admit_source(self, path: bytes, *, is_root: bool = False) -> bytes:
        """The real path of a directory that a view is made of. Of the host's own root, only what is granted counts."""
        real = os.path.realpath(path)
        if not (is_root and path == b"/"):
            self._admit_paths(Access.RO, [real], "the root" if is_root else "a dependency")
        return real

    def admit_opened(self, access: Access, descriptor: int, what: str, below: bytes = b"") -> None:
        if self.ceiling:
            self._admit_paths(access, [paths.join(files.path_of(descriptor), below)], what)

    def _admit_exposed(self, job: Job, root: bytes) -> None:
        """Devices, sockets and FIFOs cannot be copied, so a build that may write one writes the host's."""
        writable = {path for grant in job.policy.grants if grant.access is Access.RW for path in grant.paths}
        for path in job.view.exposed:
            if os.path.islink(host := paths.join(root, path)) or path in contract.DEVICES:
                continue
            is_copied = not paths.is_within(path, b"/dev") and (os.path.isfile(host) or os.path.isdir(host))
            writes = not is_copied and paths.is_covered(path, writable)
            self._admit_paths(Access.RW if writes else Access.RO, [host], "the view")

    def _admit_paths(self, access: Access, asked: Iterable[bytes], origin: str) -> None:
        for path in asked if self.ceiling else ():
            if not paths.is_normal(path) or not paths.is_covered(path, self._trees[access]):
                raise _above(f"{access.name.lower()} {quote_path(path)}", origin)

    def _admit_rest(self, policy: Policy) -> Policy:
        if not (ceiling := self.ceiling):
            return policy
        if policy.network > ceiling.network:
            raise _above(f"network {policy.network.name.lower()}", policy.name)
        limits = {limit.resource: limit for limit in ceiling.limits}
        for limit in policy.limits:
            if (most := limits.get(limit.resource.lower())) and limit.value > most.value:
                raise _above(f"limit {limit.resource} {limit.value}", policy.name)
        if excess := _excess(syscalls_of(policy), syscalls_of(ceiling)):
            raise Refused(f"above this instance's ceiling: {excess}")
        return policy._replace(limits=(*ceiling.limits, *policy.limits), needs=(*policy.needs, *ceiling.needs))


def _above(rule: str, origin: str) -> Refused:
    return Refused(f"above this instance's ceiling: {rule}" + (f" ({show(origin)})" if origin else ""))


def _may_exist(path: bytes) -> bool:
    try:
        os.lstat(path)
    except (OSError, ValueError) as error:
        return not isinstance(error, FileNotFoundError)
    return True


@functools.lru_cache(maxsize=64)
def _excess(policy: Policy, ceiling: Policy) -> str:
    from cage_svc.seccomp.ceiling import find_excess
    from cage_svc.seccomp.compiler import rules_of

    return str(find_excess(rules_of(policy), rules_of(ceiling)) or "")
