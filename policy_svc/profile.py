"""Profiles: finding one by name or path, and laying further rules over it."""

import os
from collections.abc import Sequence

from cagework_core.errors import BadInput
from cagework_core.text import show, suggest
from cagework_core.values.policy import Policy, Source
from policy_svc.documents import BOM, read_document, text_of
from policy_svc.language import Rules, parse

_SHIPPED = os.path.join(os.path.dirname(os.fsencode(__file__)), b"profiles")
_SUFFIX = b".policy"


def shipped_names() -> list[str]:
    return sorted(name.removesuffix(_SUFFIX).decode() for name in os.listdir(_SHIPPED) if name.endswith(_SUFFIX))


def load_profile(name: bytes, directory: bytes = b"", outer: tuple[bytes, ...] = ()) -> Policy:
    """A shipped name, or else a file relative to `directory`. Its paths stay as they were written."""
    label = show(name)
    if label.lower() in shipped_names():
        label, directory, name = label.lower(), _SHIPPED, name.lower() + _SUFFIX
    path = os.path.join(directory, name)
    if b"/" not in name and not os.path.lexists(path):
        advice = suggest(label, shipped_names()) or f" The shipped ones are {', '.join(shipped_names())}."
        raise BadInput(f'"{label}" is neither a shipped profile nor a file.{advice}')
    document = read_document(name, directory)
    if (real := os.path.realpath(path)) in outer:
        raise BadInput(f"the profile {label} starts from itself")
    if document.content.removeprefix(BOM).lstrip().startswith(b"{"):
        return Policy(oci_profile=Source(text_of(document), document.name), name=label)
    rules = parse(document)
    start = named_profile(rules, os.path.dirname(path), (*outer, real)) or Policy()
    return extend(start, [rules])._replace(name=label)


def named_profile(rules: Rules, directory: bytes, outer: tuple[bytes, ...] = ()) -> Policy | None:
    """The profile of the document's `profile` line, if it has one."""
    if not rules.profile:
        return None
    name, origin = rules.profile
    try:
        return load_profile(name, directory, outer)
    except BadInput as error:
        raise BadInput(f"{origin}: {error}") from None


def extend(policy: Policy, documents: Sequence[Rules]) -> Policy:
    """Lists grow. For the network and for each limit, the last word holds."""
    limits = {
        limit.resource: limit for some in (policy.limits, *(rules.limits for rules in documents)) for limit in some
    }
    return policy._replace(
        grants=(*policy.grants, *(grant for rules in documents for grant in rules.grants)),
        expectations=(*policy.expectations, *(entry for rules in documents for entry in rules.expectations)),
        syscalls=(*policy.syscalls, *(line for rules in documents for line in rules.syscalls)),
        network=next((rules.network[0] for rules in reversed(documents) if rules.network), policy.network),
        limits=tuple(limits.values()),
        needs=tuple(dict.fromkeys((*policy.needs, *(need for rules in documents for need in rules.needs)))),
    )
