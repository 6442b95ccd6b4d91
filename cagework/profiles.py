"""A caller's description of a worker's cage, as the value that the policy service takes."""

import os
from collections.abc import Iterable, Mapping

from cagework.builds import Name
from cagework_core.errors import BadInput
from cagework_core.values.build import Document
from cagework_core.values.derivation import ProfileRequest
from policy_svc.api import read_document

OPTIONS = "the options"  # The name of the policy document that keywords and flags turn into.
NETWORKS = ("none", "loopback", "host")


def make_request(
    profile: Name | None = None,
    *,
    policies: Iterable[Name] = (),
    ro: Iterable[Name] = (),
    rw: Iterable[Name] = (),
    network: str | None = None,
    limits: Mapping[str, int] | None = None,
    programs: Iterable[Name] = (),
    env: Mapping[bytes, bytes] | None = None,
) -> ProfileRequest:
    if profile is not None and not os.fspath(profile):
        raise BadInput("the profile's name is empty")
    documents = [read_document(path) for path in names("policies", policies)]
    lines = [f"network {network}"] if network is not None else []
    lines += (f"limit {resource} {value}" for resource, value in (limits or {}).items())
    if not all(line.isprintable() for line in lines):
        raise BadInput("a network or a limit is one word")
    documents += [Document("\n".join(lines).encode(), OPTIONS)] if lines else []
    return ProfileRequest(
        working_directory(),
        os.fsencode(profile or b""),
        tuple(documents),
        names("ro", ro),
        names("rw", rw),
        names("programs", programs),
        tuple(name + b"=" + env[name] for name in (b"PATH", b"LD_LIBRARY_PATH") if env and name in env),
    )


def names(option: str, values: Iterable[Name]) -> tuple[bytes, ...]:
    """One string would be read letter by letter, and its "/" would grant everything."""
    if isinstance(values, str | bytes | os.PathLike):
        raise BadInput(f"`{option}` takes a list, and not one string")
    return tuple(map(os.fsencode, values))


def working_directory() -> bytes:
    try:
        return os.getcwdb()
    except OSError as error:
        raise BadInput(f"the working directory: {error.strerror}") from None
