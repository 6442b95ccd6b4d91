"""A worker's policy: a profile and the caller's rules, with paths of the host itself."""

import os

from cagework_core.errors import BadInput
from cagework_core.rootfs import RootFS
from cagework_core.text import show
from cagework_core.values.derivation import ProfileRequest
from cagework_core.values.policy import Access, Grant, Policy
from policy_svc.language import parse
from policy_svc.profile import extend, load_profile, named_profile

DEFAULT_PROFILE = b"session"


def resolve_profile(request: ProfileRequest) -> Policy:
    documents = [parse(document) for document in request.policies]
    policy = load_profile(request.profile, request.directory) if request.profile else None
    for document, rules in zip(request.policies, documents, strict=True):
        folder = os.path.join(request.directory, os.path.dirname(os.fsencode(document.name)))
        if rules.profile and (named := named_profile(rules, folder)):
            if policy and policy.name != named.name:
                raise BadInput(f"{rules.profile[1]}: a policy starts from one profile, and that is {policy.name}")
            policy = named
    policy = extend(policy or load_profile(DEFAULT_PROFILE), documents)

    grants = [grant._replace(paths=tuple(map(os.path.realpath, grant.paths))) for grant in policy.grants]
    for access, paths in ((Access.RO, request.ro), (Access.RW, request.rw)):
        grants += (Grant(access, (_existing(request.directory, path),), "asked for by the caller") for path in paths)
    if request.programs:
        from policy_svc.elf.closure import closure

        found = closure(RootFS(b"/"), [_existing(request.directory, program) for program in request.programs])
        grants += (Grant(Access.RO, (file.path,), file.why) for file in found.files)
    return policy._replace(grants=tuple(grants))


def _existing(directory: bytes, path: bytes) -> bytes:
    if not path or not os.path.exists(host := os.path.join(directory, path)):
        raise BadInput(f'"{show(path)}": no such file or directory')
    return os.path.realpath(host)
