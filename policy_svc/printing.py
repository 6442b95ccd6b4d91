"""A policy as text that reads back to the same policy."""

from collections.abc import Iterable, Iterator

from cagework_core.policy_text import quote_path
from cagework_core.values.policy import Policy, Source
from policy_svc.language import is_expectation


def print_policy(policy: Policy, own_syscalls: Iterable[Source]) -> str:
    """The profile's own syscall lines are left to the `profile` line."""
    head = [
        f"profile {policy.name}",
        *(f"syscall {line.text}" for line in own_syscalls),
        f"network {policy.network.name.lower()}",
        *(f"limit {limit.resource} {limit.value}" for limit in policy.limits),
        *(f"needs {feature}" for feature in policy.needs),
    ]
    return "".join(f"{line}\n" for line in (*head, *_rules(policy)))


def _rules(policy: Policy) -> Iterator[str]:
    rules = (
        *((grant.why or grant.origin, grant.access.name.lower(), grant.paths) for grant in policy.grants),
        *((entry.why or entry.origin, "expect", (entry.pattern,)) for entry in policy.expectations),
    )
    previous = None
    for cause, verb, paths in rules:
        if cause != previous:
            yield ""
            yield f"{'##' if is_expectation(cause.encode()) else '#'} {cause}"
        previous = cause
        yield from (f"{verb} {quote_path(path)}" for path in paths)
