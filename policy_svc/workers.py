"""A worker's policy: a profile and the caller's rules, with paths of the host itself."""

import os

from cagework_core.errors import BadInput
from cagework_core.text import show
from cagework_core.values.derivation import ProfileRequest
from cagework_core.values.policy import Access, Grant, Policy, Source
from policy_svc import cache
from policy_svc.language import parse
from policy_svc.profile import extend, load_profile, named_profile, shipped_names

DEFAULT_PROFILE = b"session"
_SELF = frozenset((b"/proc/self", b"/proc/thread-self"))

# What the loaders of glibc and musl call before a program's first instruction. Landlock limits the opening.
_READ_ONLY = "O_ACCMODE|O_CREAT|O_TRUNC|O_PATH == 0"
_LOADER = tuple(
    Source(text, "the loader")
    for text in (
        f"allow open if arg1 & {_READ_ONLY}",
        f"allow openat if arg2 & {_READ_ONLY}",
        "allow read pread64 close fstat stat newfstatat  # It reads libraries, and looks for their directories.",
        "allow readlink readlinkat  # $ORIGIN",
        "allow access faccessat  # /etc/ld.so.preload",
        "allow brk mmap mprotect munmap arch_prctl set_tid_address set_robust_list rseq uname",
        "allow fcntl if arg1 == F_SETFD",
        "allow prlimit64 if arg0 == 0 and arg2 == 0",
        "allow write writev if arg0 == 2  # It says what is missing,",
        "allow exit_group  # and gives up.",
    )
)


def resolve_profile(request: ProfileRequest, *, in_service: bool = False) -> Policy:
    policy = _combine(request)
    if in_service:
        policy, request = _without_ours(policy, request)
    grants = [grant._replace(paths=tuple(map(os.path.realpath, grant.paths))) for grant in policy.grants]
    for access, paths in ((Access.RO, request.ro), (Access.RW, request.rw)):
        if paths:
            found = tuple(_existing(request.directory, path) for path in paths)
            grants.append(Grant(access, found, "asked for by the caller"))
    if not request.programs:
        return policy._replace(grants=tuple(grants))
    return widen_for_loader(policy._replace(grants=(*grants, *_closure_grants(request))))


def widen_for_loader(policy: Policy) -> Policy:
    """The loader's lines go after a shipped profile's and before the user's, so that they undo no line of the user.

    An OCI profile is written for programs that are started under it, and stays as it is.
    """
    lines = policy.syscalls
    if policy.oci_profile or not lines:
        return policy
    name = lines[0].origin.partition(".policy:")[0]
    shipped = load_profile(name.encode()).syscalls if name in shipped_names() else ()
    split = len(shipped) if lines[: len(shipped)] == shipped else 0
    return policy._replace(syscalls=(*lines[:split], *_LOADER, *lines[split:]))


def _without_ours(policy: Policy, request: ProfileRequest) -> tuple[Policy, ProfileRequest]:
    """Drops the paths that lead through /proc/self, as /dev/stderr does. Here they name the service's own files."""
    from cagework_core.rootfs import RootFS

    host = RootFS(b"/")

    def others(paths: tuple[bytes, ...]) -> tuple[bytes, ...]:
        links = (host.resolve(os.path.join(request.directory, path)).links for path in paths)
        return tuple(path for path, crossed in zip(paths, links, strict=True) if _SELF.isdisjoint(crossed))

    grants = tuple(grant._replace(paths=others(grant.paths)) for grant in policy.grants)
    return policy._replace(grants=grants), request._replace(ro=others(request.ro), rw=others(request.rw))


def _combine(request: ProfileRequest) -> Policy:
    documents = [parse(document) for document in request.policies]
    policy = load_profile(request.profile, request.directory) if request.profile else None
    for document, rules in zip(request.policies, documents, strict=True):
        folder = os.path.join(request.directory, os.path.dirname(os.fsencode(document.name)))
        if rules.profile and (named := named_profile(rules, folder)):
            if policy and policy != named:  # Files of one name in two folders are two profiles.
                raise BadInput(f"{rules.profile[1]}: a policy starts from one profile, and that is {policy.name}")
            policy = named
    return extend(policy or load_profile(DEFAULT_PROFILE), documents)


def _closure_grants(request: ProfileRequest) -> list[Grant]:
    from cagework_core.rootfs import RootFS
    from policy_svc.elf.closure import closure

    programs = [_existing(request.directory, program) for program in request.programs]
    env = {name: value for name, _, value in (entry.partition(b"=") for entry in request.env)}
    searched = {
        name: _absolute(env[name], request.directory) for name in (b"PATH", b"LD_LIBRARY_PATH") if env.get(name)
    }
    with cache.authentic_only():
        found = closure(RootFS(b"/"), programs, searched)
    if found.missing:
        raise BadInput(str(found.missing[0]))
    files = (file for file in found.files if file.path in programs or _is_for_loading(file.path))
    return [Grant(Access.RO, (file.path,), file.why) for file in files]


def _is_for_loading(path: bytes) -> bool:
    """A program chooses its own closure, and must not get a secret by naming it as an interpreter."""
    if os.path.basename(path).startswith((b"ld.so.", b"ld-musl-")):  # The loaders' tables.
        return True
    with open(path, "rb", buffering=0) as file:
        return os.fstat(file.fileno()).st_size > 0 and file.read(4).startswith((b"\x7fELF", b"#!"))


def _absolute(search_path: bytes, directory: bytes) -> bytes:
    entries = search_path.split(b":")
    return b":".join(entry if entry.startswith(b"$") else os.path.join(directory, entry) for entry in entries)


def _existing(directory: bytes, path: bytes) -> bytes:
    if not path or b"\0" in path:
        raise BadInput(f'"{show(path)}" is not a path')
    host = os.path.join(directory, path)
    try:
        os.stat(host)
    except PermissionError:
        pass  # It may be open to the user that the worker will be. The cage follows no symlink that we could not see.
    except OSError as error:
        raise BadInput(f'"{show(path)}": {error.strerror}') from None
    return os.path.realpath(host)
