"""Compiles a worker's filter. Slow to import: callers keep the result."""

from cage_svc.plan import Filter
from cage_svc.seccomp import bpf, language
from cage_svc.seccomp.arch import Arch
from cage_svc.seccomp.ceiling import find_excess
from cage_svc.seccomp.compiler import compile_rules, layers_of, rules_of
from cage_svc.seccomp.rules import WORD, RuleSet
from cage_svc.worker.restrictions import LAUNCH, METADATA_IOCTLS, PLACEHOLDER
from cagework_core.errors import CageworkError
from cagework_core.values.policy import Policy, Source

# A policy that allows any of these calls needs that feature, whether it says so or not.
_GUARDED_BY = {
    "truncate": ("truncate openat2", "open if arg1 & O_TRUNC != 0", "openat if arg2 & O_TRUNC != 0"),
    "scopes": ("@kill", "fcntl if arg1 in F_SETOWN, F_SETOWN_EX", "ioctl if arg1 in FIOSETOWN, 0x8902"),
    "tcp": ("connect bind",),  # A TCP socket that was handed over can be connected anew.
}
# What outlasts a worker: queues, and the limits and priorities of its supervisor, which the next would inherit.
_LASTING = (
    "@sysv-ipc @mqueue",
    "prlimit64 if arg0 != 0 and arg2 != 0",
    "sched_setaffinity sched_setattr sched_setparam sched_setscheduler setpriority if arg0 != 0",
    "ioprio_set if arg0 != 1",
    "setpriority ioprio_set if arg1 != 0",
)


def make_filter(policy: Policy, restrictions: tuple[Source, ...], *, launched: bool) -> Filter:
    rules = rules_of(policy)
    program = compile_rules(worker_layers(policy, restrictions, launched=launched), policy.name)
    needs = tuple(feature for feature, calls in _GUARDED_BY.items() if _allows(rules, *calls))
    return Filter(
        bpf.encode(program),
        find_password(program),
        changes_metadata=_allows(rules, "@metadata"),
        leaves_traces=_allows(rules, *_LASTING),
        uses_addresses=_allows(rules, "connect bind"),
        needs=needs,
        notes=rules.notes,
    )


def worker_layers(
    policy: Policy, restrictions: tuple[Source, ...], *, launched: bool, arch: Arch | None = None
) -> list[RuleSet]:
    if not _allows(rules_of(policy, arch), "@metadata"):
        restrictions = (*restrictions, METADATA_IOCTLS)
    return layers_of(policy._replace(syscalls=(*policy.syscalls, LAUNCH)) if launched else policy, arch, restrictions)


def find_password(program: bpf.Program) -> tuple[tuple[int, int], ...]:
    """There is none to find if the policy allows execve anyway."""
    places = []
    for index, instruction in enumerate(program):
        for shift in (0, 32):
            word = PLACEHOLDER >> shift & WORD
            if instruction.code == bpf.JEQ and instruction.k == word:
                places.append((index * 8 + 4, shift))
            elif abs(instruction.k - word) <= 1:
                raise CageworkError("the policy's rules for arg5 of execve clash with the launch's own")
    return tuple(places)


def _allows(rules: RuleSet, *calls: str) -> bool:
    without = language.parse_lines([Source(f"kill {text}") for text in calls], language.unrestricted(rules.arch))
    return find_excess(rules, without) is not None
