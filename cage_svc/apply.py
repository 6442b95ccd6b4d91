"""Applies a plan to the calling process, in steps, so that all which can fail comes before all which is final."""

import errno
import os
import resource
from collections.abc import Callable
from typing import NamedTuple

from cage_svc.plan import Plan
from cagework_core import contract
from cagework_core.errors import BadInput, CageworkError, Exhausted
from cagework_core.linux import files, landlock, seccomp
from cagework_core.text import show


class Prepared(NamedTuple):
    ruleset: landlock.Ruleset
    missing: list[bytes]  # Paths that could not be opened, and so are not granted.


def prepare(plan: Plan) -> Prepared:
    """Builds a worker's ruleset. Rules bind to inodes, so every mount must be in place."""
    ruleset, missing = landlock.Ruleset(plan.handled), []
    try:
        for rights, paths in plan.rules:
            for path in paths:
                if (target := open_granted(path, exact=plan.exact)) is None:
                    missing.append(path)
                    continue
                ruleset.allow(target, rights)
                os.close(target)
    except BaseException:
        os.close(ruleset.descriptor)
        raise
    return Prepared(ruleset, missing)


def open_granted(path: bytes, *, exact: bool = True) -> int | None:
    """None if there is nothing to grant. A policy's paths were resolved, so a symlink in one was put there since."""
    try:
        return files.open_exactly(path) if exact else os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return None
    except OSError as error:
        if error.errno == errno.EMFILE:
            raise Exhausted("more granted files must stay open than `ulimit -Hn` allows") from None
        if error.errno == errno.ELOOP:
            raise BadInput(f"{show(path)} is granted, and leads through a symlink. Resolve the policy again") from None
        raise


def restrict(plan: Plan, ruleset: landlock.Ruleset) -> None:
    ruleset.restrict_self(plan.restrict_flags)


def canary_name(nonce: str) -> bytes:
    if len(nonce) != 32 or nonce.strip("0123456789abcdef"):
        raise BadInput("the nonce is not that of a watch")
    return contract.CANARY_PREFIX + nonce.encode()


def sing(canary: bytes, directory: int) -> None:
    """Is denied the canary, which tells the reader this run's domain. No rule can cover it: no path leads there."""
    try:
        os.open(canary, os.O_RDONLY, dir_fd=directory)
    except PermissionError:
        return
    raise CageworkError("the canary could be read, so the cage is not in force")


def ready_seal(plan: Plan, password: int = 0) -> Callable[[], None]:
    """Returns the last step. It is last so that a profile need not allow our own set-up calls."""
    install = seccomp.ready_filter(with_password(plan.program, plan.password_at, password), plan.filter_flags)

    def seal() -> None:
        for number, value in plan.limits:
            # A limit is an upper bound, so one that the host has set lower stays.
            bounds = [most for most in (value, resource.getrlimit(number)[1]) if most != resource.RLIM_INFINITY]
            if bounds:
                resource.setrlimit(number, (min(bounds), min(bounds)))
        install()

    return seal


def with_password(program: bytes, places: tuple[tuple[int, int], ...], password: int) -> bytes:
    patched = bytearray(program)
    for offset, shift in places:
        patched[offset : offset + 4] = (password >> shift & 0xFFFFFFFF).to_bytes(4, "little")
    return bytes(patched)
