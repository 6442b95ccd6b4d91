"""The calls of one spawn, in order."""

import collections
import contextlib
import os
import threading
import time
import weakref
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

from cage_svc import api as cage_api
from cagework.builds import Name, encode_all
from cagework.profiles import OPTIONS, make_request, working_directory
from cagework.runs import collect, open_watch
from cagework.services import Services
from cagework.workers.handover import fetch_ticket
from cagework.workers.turns import Turns
from cagework.workers.worker import Worker
from cagework_core.errors import BadInput, Unavailable
from cagework_core.stamps import Stamps
from cagework_core.values.derivation import ProfileRequest
from cagework_core.values.evidence import CollectRequest, Evidence, Gap, Watch
from cagework_core.values.policy import Policy
from cagework_core.values.worker import Confinement, Launch, SpawnRequest
from policy_svc.api import is_shipped

DEFAULT_ENVIRONMENT = {b"PATH": b"/usr/local/bin:/usr/bin:/bin"}

_UNWATCHED = Watch(Gap.NOT_LOGGED, "the worker was spawned unconfined, or without evidence=True")
_MOST_RESOLVED = 32
_RESOLVED_SECONDS = 5.0  # Stamps do not see everything that a closure depends on, such as a library that is new.


class HasDescriptor(Protocol):
    def fileno(self) -> int: ...


class _Resolved(NamedTuple):
    policy: Policy
    stamps: Stamps
    expires: float


class Spawner:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._turns = Turns()
        self._lock = threading.Lock()
        self._resolved: dict[ProfileRequest, _Resolved] = {}
        self._abandoned: collections.deque[str] = collections.deque()  # Watches at which nobody can look any more.

    def spawn(
        self,
        command: Iterable[Name],
        *,
        profile: Name | None = None,
        policy: Iterable[Name] = (),
        ro: Iterable[Name] = (),
        rw: Iterable[Name] = (),
        network: str | None = None,
        limits: Mapping[str, int] | None = None,
        resolved: Policy | None = None,
        isolate: bool = False,
        fds: Mapping[int, int | HasDescriptor] | None = None,
        env: Mapping[str, str] | Mapping[bytes, bytes] | None = None,
        cwd: Name | None = None,
        user: str | int | None = None,
        timeout: float | None = None,
        detach: bool = False,
        evidence: bool = False,
        unconfined: str | None = None,
    ) -> Worker:
        launch, variables = _make_launch(command, env, cwd, user, fds or {})
        if timeout is not None and not timeout > 0:
            raise BadInput("the time-out must be a positive number of seconds")
        if unconfined is not None:
            cage_api.announce_opt_out(unconfined, launch.command)
            resolved = Policy()
        elif resolved is None:
            program = os.path.join(launch.directory, launch.program)
            request = make_request(
                profile,
                policy=policy,
                ro=ro,
                rw=rw,
                network=network,
                limits=limits,
                programs=[program],
                env=variables,
            )
            resolved = self._resolve(request)
        elif profile or policy or ro or rw or network or limits:
            raise BadInput("`resolved` is the whole policy: give the profile, paths and limits to `resolve_profile`")
        account = "" if user is None else str(user)
        confinement = Confinement(resolved, isolate, account, timeout or 0, detach, unconfined or "")
        descriptors = [held if isinstance(held, int) else held.fileno() for held in (fds or {}).values()]

        watch = self._open_watch() if evidence and unconfined is None else _UNWATCHED
        try:
            return self._start(SpawnRequest(confinement, launch._replace(nonce=watch.nonce)), descriptors, watch)
        except BaseException:
            if watch.handle:
                collect(self._services, CollectRequest(watch.handle, wait=0))
            raise

    def _open_watch(self) -> Watch:
        """A daemon may look only when a worker fails, and the reader has room for so many watches."""
        with contextlib.suppress(IndexError):
            while True:
                collect(self._services, CollectRequest(self._abandoned.popleft(), wait=0))
        return open_watch(self._services)

    def _start(self, request: SpawnRequest, descriptors: list[int], watch: Watch) -> Worker:
        cage = self._services.stub("cage")
        try:
            if descriptors:
                cage.check_release()  # A service holds them until their ticket is used or runs out.
                request = request._replace(ticket=fetch_ticket(cage.path, descriptors))
            started, turn = self._turns.start(cage, request)
        except Unavailable:  # It is not tried again, since the command may have run.
            self._services.forget(cage)
            raise

        def gather() -> Evidence:
            if watch.gap is not Gap.NONE:
                return Evidence(watch.gap, watch.detail)
            abandon.detach()
            return collect(self._services, CollectRequest(watch.handle))

        if watch.handle:
            abandon = weakref.finalize(gather, self._abandoned.append, watch.handle)
        return Worker(request.launch.command, started, turn, gather)

    def _resolve(self, request: ProfileRequest) -> Policy:
        """Asks again unless the answer depends on no policy file, and all its paths still lead to the same files."""
        known = self._resolved.get(request)
        if known and time.monotonic() < known.expires and known.stamps.hold():
            return known.policy
        self._services.prepare("policy", "cage")
        named = [os.path.join(request.directory, path) for path in (*request.ro, *request.rw, *request.programs)]
        before = Stamps(named)
        policy = self._services.ask("policy", "ResolveProfile", request, Policy)
        if is_shipped(policy.name) and all(document.name == OPTIONS for document in request.policies):
            stamps = Stamps({*named, *(path for grant in policy.grants for path in grant.paths)})
            if before.hold():
                with self._lock:
                    if len(self._resolved) >= _MOST_RESOLVED:
                        self._resolved.clear()
                    self._resolved[request] = _Resolved(policy, stamps, time.monotonic() + _RESOLVED_SECONDS)
        return policy


def environment(env: Mapping[str, str] | Mapping[bytes, bytes] | None) -> dict[bytes, bytes]:
    """A daemon's own variables may hold secrets, so a worker inherits none unless it is given them."""
    if env is None:
        return DEFAULT_ENVIRONMENT
    variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
    if any(b"=" in name for name in variables):
        raise BadInput('the name of a variable cannot hold "="')
    return variables


def _make_launch(
    command: Iterable[Name],
    env: Mapping[str, str] | Mapping[bytes, bytes] | None,
    cwd: Name | None,
    user: object,
    fds: Mapping[int, object],
) -> tuple[Launch, dict[bytes, bytes]]:
    words, variables = encode_all("command", command), environment(env)
    if not any(words[:1]) or b"\0" in words[0]:
        raise BadInput("no command to run")
    if not all(isinstance(number, int) and 0 <= number < 1 << 31 for number in fds):
        raise BadInput("the keys of `fds` are the numbers that the descriptors get in the worker")
    if cwd is not None:
        directory = os.path.join(working_directory(), os.fsencode(cwd))
    else:
        directory = working_directory() if user is None else b"/"
    try:
        program = cage_api.find_program(words[0], variables, directory)
    except cage_api.NotStarted as error:
        raise BadInput(str(error)) from None
    entries = tuple(name + b"=" + value for name, value in variables.items())
    return Launch(words, program, entries, directory, tuple(fds)), variables
