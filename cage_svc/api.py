"""The cage service's logic without gRPC. Imports wait until they are needed: `exec` and `confine` start from here."""

import errno
import os
import stat
from collections.abc import Callable, Mapping, Sequence

from cage_svc.launcher import command
from cage_svc.launcher.command import NotStarted
from cage_svc.plan import Remember, plan_cage, plan_worker
from cage_svc.worker.restrictions import LAUNCH
from cagework_core import sockets
from cagework_core.linux import landlock
from cagework_core.values.policy import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cage_svc.inspection import Inspection
    from cage_svc.seccomp.learn import Learned

__all__ = [
    "LAUNCH",
    "Inspection",
    "NotStarted",
    "announce_opt_out",
    "architectures",
    "confine",
    "dump_ceiling",
    "find_program",
    "inspect_filter",
    "learn",
    "name_syscall",
    "run",
    "validate",
]


def find_program(name: bytes, env: Mapping[bytes, bytes], directory: bytes) -> bytes:
    """The file that a shell in that directory would run for this name, if it is one that can be executed."""
    program = command.find_program(name, env, directory)
    try:
        if stat.S_ISDIR(os.stat(os.path.join(directory, program)).st_mode):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    except OSError as error:
        raise command.not_executed(program, error) from None
    return program


def confine(policy: Policy, remember: Remember) -> None:
    from cage_svc.worker import itself

    plan = plan_worker(policy, landlock.abi(), launched=False, services=sockets.known_directories(), remember=remember)
    itself.confine(policy, plan)


def run(
    policy: Policy | None,
    program: bytes,
    words: Sequence[bytes],
    *,
    isolate: bool,
    descriptors: Sequence[int],
    remember: Remember,
    note: Callable[[str], None],
) -> int:
    """Runs a command to its end, for a process that exits next. With no policy, announce the opt-out first."""
    from cage_svc.worker import direct

    if policy is None:
        return direct.run(None, program, words, descriptors)
    plan = plan_worker(policy, landlock.abi(), isolate=isolate, services=sockets.known_directories(), remember=remember)
    for text in plan.notes:
        note(text)
    return direct.run(plan, program, words, descriptors)


def announce_opt_out(reason: str, words: Sequence[bytes]) -> None:
    from cage_svc.worker import opt_out

    opt_out.announce(reason, words)


def validate(policy: Policy) -> None:
    """Raises for the mistakes that only planning finds: in `syscall` and `needs` lines."""
    plan_cage(policy, max(landlock.LINUX_OF_ABI))


def architectures() -> list[str]:
    from cage_svc.seccomp.arch import ARCHES

    return list(ARCHES)


def inspect_filter(policy: Policy, arch: str | None = None, *, launched: bool = False) -> Inspection:
    from cage_svc.inspection import Inspection

    return Inspection(policy, arch, launched=launched)


def learn(words: Sequence[str], output: int) -> Learned:
    """Runs a command uncaged, with its standard output on `output`, and gives the profile that it needed."""
    from cage_svc.seccomp import learn

    return learn.learn(words, output)


def name_syscall(audit_arch: int, number: int) -> str:
    from cage_svc.seccomp.arch import ARCHES

    names = next((arch.names() for arch in ARCHES.values() if arch.audit == audit_arch), {})
    return names.get(number, f"syscall {number} of architecture {audit_arch:#x}")


def dump_ceiling(policy: Policy) -> bytes:
    """What the service's --ceiling-fd reads."""
    from cage_svc.launcher import channel

    plan_worker(policy, max(landlock.LINUX_OF_ABI))  # So that a mistake in it stops the start, and not each request.
    return channel.dump(policy)
