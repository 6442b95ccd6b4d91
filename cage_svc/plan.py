"""Plans a cage: a policy and a kernel in, the exact rights, rules and filter out. Nothing is changed here."""

import functools
import os
import resource
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cage_svc.worker.restrictions import restrictions_for
from cagework_core import paths
from cagework_core.errors import BadInput, Unsupported
from cagework_core.linux import landlock, namespaces, seccomp
from cagework_core.text import show, suggest
from cagework_core.values.policy import Access, Limit, Network, Policy, Source

_RIGHTS = {
    Access.RO: landlock.READ_FILE | landlock.READ_DIR | landlock.EXECUTE,
    Access.RW: -1,
    Access.LIST: landlock.READ_DIR,
}

# The names that `needs` lines use, and the Landlock ABI that brought each.
FEATURES = {
    "landlock": 1,
    "refer": 2,
    "truncate": 3,
    "tcp": 4,
    "ioctl": 5,
    "scopes": 6,
    "audit": landlock.AUDIT_ABI,
    "threads": landlock.TSYNC_ABI,
    "unix-sockets": 9,
    "udp": 10,
}


class Filter(NamedTuple):
    """A worker's program, and what its syscalls demand of the rest of the cage. Plain data, as a cache takes it."""

    program: bytes
    password_at: tuple[tuple[int, int], ...]  # The offset of each word to fill in, and the bit at which it starts.
    changes_metadata: bool
    leaves_traces: bool  # In its namespaces, or on its supervisor.
    uses_addresses: bool
    needs: tuple[str, ...]
    notes: tuple[str, ...]


class Plan(NamedTuple):
    handled: landlock.Rights
    rules: tuple[tuple[int, tuple[bytes, ...]], ...]  # Rights, and the paths that get them.
    restrict_flags: int
    program: bytes
    limits: tuple[tuple[int, int], ...]
    exact: bool = False  # A symlink in a granted path is an error.
    # The rest is for workers.
    filter_flags: int = 0
    password_at: tuple[tuple[int, int], ...] = ()
    namespaces: int = 0
    writable: tuple[bytes, ...] = ()  # No one lies in another.
    private: tuple[bytes, ...] = ()  # The mounts that are made anew, and that a grant names.
    hidden: tuple[bytes, ...] = ()  # Directories of services, which a writable path covers.
    loopback: bool = False
    reusable: bool = False  # A worker can leave nothing behind in the namespaces, so the next one may have them.
    notes: tuple[str, ...] = ()

    @property
    def is_read_only(self) -> bool:
        """Whether the worker's mounts are, outside `writable`."""
        return bool(self.namespaces) and self.writable != (b"/",)

    @property
    def has_other_mounts(self) -> bool:
        """Whether a directory that was opened on the host leads to more than the worker's paths do."""
        return self.is_read_only or bool(self.namespaces and self.hidden)


# A cache: it takes a key, and a function that is given another with which to name the files that it depends on.
Remember = Callable[[tuple[object, ...], Callable[[Callable[[bytes], None]], Any]], Any]


def plan_cage(policy: Policy, abi: int, *, restrictions: tuple[Source, ...] = (), logged: bool = False) -> Plan:
    """A build's. `restrictions` are syscall lines that the policy cannot undo."""
    return _plan_rights(policy, abi, logged)._replace(program=_compile(syscalls_of(policy), restrictions))


def plan_worker(
    policy: Policy,
    abi: int,
    *,
    isolate: bool = False,
    watched: bool = False,
    launched: bool = True,
    services: Sequence[bytes] = (),
    remember: Remember | None = None,
) -> Plan:
    """`launched` is for a cage that an execve follows, and `watched` for one whose denials are logged.

    `services` are directories with cagework's sockets, through which a worker could ask for a process with no cage.
    """
    plan = _plan_rights(policy, abi, watched)
    granted = [path for grant in policy.grants for path in grant.paths]
    for path in granted:
        if not paths.is_normal(path):
            raise BadInput(f'"{show(path)}" is not a resolved, absolute path')
    restrictions = restrictions_for(policy.network, abi, watched=watched)
    made = _filter(syscalls_of(policy), restrictions, launched, remember)
    negotiate(tuple(need for need in made.needs if need != "tcp" or policy.network is Network.NONE), abi)

    writable = {path for grant in policy.grants if grant.access is Access.RW for path in grant.paths}
    hidden = {path for path in services if path not in writable and paths.is_covered(path, writable)}
    flags = namespaces.ALL | namespaces.CLONE_NEWCGROUP if isolate else 0
    # The canary needs a file system of its own.
    if made.changes_metadata or watched or (hidden and made.uses_addresses):
        flags |= namespaces.CLONE_NEWUSER | namespaces.CLONE_NEWNS
    if policy.network is Network.LOOPBACK:
        flags |= namespaces.CLONE_NEWUSER | namespaces.CLONE_NEWNS | namespaces.CLONE_NEWNET
    elif policy.network is Network.HOST:
        flags &= ~namespaces.CLONE_NEWNET
    private = [top for top in (b"/proc", b"/dev/pts") if isolate and any(paths.is_within(p, top) for p in granted)]
    # The settings of a namespace are files in /proc.
    sets_up = any(path == b"/" or paths.is_within(path, b"/proc") for path in writable)
    keeps_state = watched or made.leaves_traces or sets_up or b"/dev/pts" in private
    return plan._replace(
        program=made.program,
        exact=True,
        filter_flags=seccomp.FLAG_LOG if watched else 0,
        password_at=made.password_at,
        namespaces=flags,
        writable=tuple(sorted(path for path in writable if writable.isdisjoint(paths.ancestors(path)))),
        private=tuple(private),
        hidden=tuple(sorted(path for path in hidden if hidden.isdisjoint(paths.ancestors(path)))),
        loopback=policy.network is Network.LOOPBACK,
        reusable=not keeps_state and policy.network is not Network.LOOPBACK,
        notes=made.notes,
    )


def syscalls_of(policy: Policy) -> Policy:
    """All that its filter depends on."""
    return Policy(syscalls=policy.syscalls, oci_profile=policy.oci_profile, name=policy.name)


def _plan_rights(policy: Policy, abi: int, logged: bool) -> Plan:
    """Handles every right that the kernel offers."""
    negotiate(("landlock", *policy.needs, *(("audit",) if logged else ())), abi)
    handled = landlock.offered(abi)
    if policy.network is not Network.NONE:
        handled = handled._replace(net=0)
    return Plan(
        handled,
        tuple((_RIGHTS[grant.access], grant.paths) for grant in policy.grants),
        landlock.LOG_NEW_EXEC_ON if logged else 0,
        b"",
        tuple(map(_limit, policy.limits)),
    )


def negotiate(needs: tuple[str, ...], abi: int) -> None:
    for name in needs:
        if name not in FEATURES:
            raise BadInput(f'unknown kernel feature "{show(name)}".{suggest(name, FEATURES)}')
    if missing := [name for name, first in FEATURES.items() if name in needs and first > abi]:
        first = FEATURES[missing[-1]]
        raise Unsupported(
            f"this cage needs {', '.join(missing)} (Landlock ABI {first}, Linux {landlock.LINUX_OF_ABI[first]}), "
            f"and this kernel has {landlock.describe(abi)}"
        )


@functools.lru_cache(maxsize=64)
def _compile(syscalls: Policy, restrictions: tuple[Source, ...]) -> bytes:
    from cage_svc.seccomp.compiler import compile_policy

    return compile_policy(syscalls, restrictions=restrictions)


@functools.lru_cache(maxsize=64)
def _filter(syscalls: Policy, restrictions: tuple[Source, ...], launched: bool, remember: Remember | None) -> Filter:
    def derive(watch: Callable[[bytes], None]) -> Any:
        for package in (b"seccomp", b"worker"):  # So that a mended compiler takes effect at once.
            for file in os.scandir(os.path.join(os.path.dirname(os.fsencode(__file__)), package)):
                if file.is_file():
                    watch(file.path)
        from cage_svc.worker.filters import make_filter

        return tuple(make_filter(syscalls, restrictions, launched=launched))

    # An OCI profile's rules can depend on the kernel's release.
    key = ("filter", __file__, os.uname().machine, os.uname().release, syscalls, restrictions, launched)
    return Filter(*(remember(key, derive) if remember else derive(lambda _: None)))


def _limit(limit: Limit) -> tuple[int, int]:
    number = getattr(resource, f"RLIMIT_{limit.resource.upper()}", None)
    if number is None:
        raise BadInput(f'unknown resource "{show(limit.resource)}"')
    return number, limit.value if limit.value < 2**63 else resource.RLIM_INFINITY
