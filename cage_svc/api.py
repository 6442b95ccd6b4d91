"""The cage service's logic without gRPC. Imports wait until they are needed: `exec` and `confine` start from here."""

import errno
import os
from collections.abc import Mapping, Sequence

from cage_svc.launcher import command
from cage_svc.launcher.command import NotStarted
from cage_svc.plan import Remember, plan_worker
from cage_svc.worker.restrictions import LAUNCH, restrictions_for
from cagework_core.linux import landlock
from cagework_core.values.policy import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cage_svc.seccomp.arch import Arch
    from cage_svc.seccomp.rules import RuleSet

__all__ = [
    "LAUNCH",
    "NotStarted",
    "announce_opt_out",
    "confine",
    "dump_ceiling",
    "find_program",
    "name_syscall",
    "run",
    "spawn_layers",
]


def find_program(name: bytes, env: Mapping[bytes, bytes], directory: bytes) -> bytes:
    """The file that a shell in that directory would run for this name, if it is one that can be executed."""
    program = command.find_program(name, env, directory)
    if os.path.isdir(path := os.path.join(directory, program)):
        raise command.not_executed(program, OSError(errno.EISDIR, os.strerror(errno.EISDIR)))
    try:
        os.stat(path)
    except OSError as error:
        raise command.not_executed(program, error) from None
    return program


def confine(policy: Policy, remember: Remember) -> None:
    from cage_svc.worker import itself

    itself.confine(policy, plan_worker(policy, landlock.abi(), launched=False, remember=remember))


def run(
    policy: Policy | None,
    program: bytes,
    words: Sequence[bytes],
    *,
    isolate: bool,
    descriptors: Sequence[int],
    remember: Remember,
) -> int:
    """Runs a command to its end, for a process that exits next. With no policy, announce the opt-out first."""
    from cage_svc.worker import direct

    plan = plan_worker(policy, landlock.abi(), isolate=isolate, remember=remember) if policy else None
    return direct.run(plan, program, words, descriptors)


def announce_opt_out(reason: str, words: Sequence[bytes]) -> None:
    from cage_svc.worker import opt_out

    opt_out.announce(reason, words)


def spawn_layers(policy: Policy, arch: "Arch | None") -> "list[RuleSet]":
    """The rules of the filter that a worker of this policy is launched under, on this kernel."""
    from cage_svc.worker.filters import worker_layers

    restrictions = restrictions_for(policy.network, max(landlock.abi(), 1), watched=False)
    return worker_layers(policy, restrictions, launched=True, arch=arch)


def name_syscall(audit_arch: int, number: int) -> str:
    from cage_svc.seccomp.arch import ARCHES

    names = next((arch.names() for arch in ARCHES.values() if arch.audit == audit_arch), {})
    return names.get(number, f"syscall {number} of architecture {audit_arch:#x}")


def dump_ceiling(policy: Policy) -> bytes:
    """What the service's --ceiling-fd reads."""
    from cage_svc.launcher import channel

    plan_worker(policy, max(landlock.LINUX_OF_ABI))  # So that a mistake in it stops the start, and not each request.
    return channel.dump(policy)
