"""Plans a cage: a policy and a kernel in, the exact rights, rules and filter out. Nothing is changed here."""

import functools
import resource
from typing import NamedTuple

from cagework_core.errors import BadInput, Unsupported
from cagework_core.linux import landlock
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


class Plan(NamedTuple):
    handled: landlock.Rights
    rules: tuple[tuple[int, tuple[bytes, ...]], ...]  # Rights, and the paths that get them.
    restrict_flags: int
    program: bytes
    limits: tuple[tuple[int, int], ...]


def plan_cage(policy: Policy, abi: int, *, restrictions: tuple[Source, ...] = (), logged: bool = False) -> Plan:
    """Handles every right that the kernel offers. `restrictions` are syscall lines that the policy cannot undo."""
    negotiate(("landlock", *policy.needs, *(("audit",) if logged else ())), abi)
    handled = landlock.offered(abi)
    if policy.network is not Network.NONE:
        handled = handled._replace(net=0)
    syscalls = Policy(syscalls=policy.syscalls, oci_profile=policy.oci_profile, name=policy.name)
    return Plan(
        handled,
        tuple((_RIGHTS[grant.access], grant.paths) for grant in policy.grants),
        landlock.LOG_NEW_EXEC_ON if logged else 0,
        _compile(syscalls, restrictions),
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


def _limit(limit: Limit) -> tuple[int, int]:
    number = getattr(resource, f"RLIMIT_{limit.resource.upper()}", None)
    if number is None:
        raise BadInput(f'unknown resource "{show(limit.resource)}"')
    return number, limit.value if limit.value < 2**63 else resource.RLIM_INFINITY
