"""A caller's description of a worker's cage, as the value that the policy service takes."""

import os
from collections.abc import Iterable, Mapping

from cagework.builds import Name, encode_all, read_document
from cagework_core.errors import BadInput
from cagework_core.values.build import Document
from cagework_core.values.derivation import ProfileRequest

OPTIONS = "the options"  # The name of the policy document that keywords and flags turn into.
NETWORKS = ("none", "loopback", "host")


def make_request(
    profile: Name | None = None,
    *,
    policy: Iterable[Name] = (),
    ro: Iterable[Name] = (),
    rw: Iterable[Name] = (),
    network: str | None = None,
    limits: Mapping[str, int] | None = None,
    programs: Iterable[Name] = (),
    env: Mapping[bytes, bytes] | None = None,
) -> ProfileRequest:
    if profile is not None and not os.fspath(profile):
        raise BadInput("the profile's name is empty")
    documents = list(map(read_document, encode_all("policy", policy)))
    lines = [f"network {network}"] if network is not None else []
    lines += (f"limit {resource} {value}" for resource, value in (limits or {}).items())
    if not all(line.isprintable() for line in lines):
        raise BadInput("a network or a limit is one word")
    documents += [Document("\n".join(lines).encode(), OPTIONS)] if lines else []
    return ProfileRequest(
        working_directory(),
        os.fsencode(profile or b""),
        tuple(documents),
        encode_all("ro", ro),
        encode_all("rw", rw),
        encode_all("programs", programs),
        tuple(name + b"=" + env[name] for name in (b"PATH", b"LD_LIBRARY_PATH") if env and name in env),
    )


def working_directory() -> bytes:
    try:
        return os.getcwdb()
    except OSError as error:
        raise BadInput(f"the working directory: {error.strerror}") from None
