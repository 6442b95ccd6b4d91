"""In the launcher: checks what a worker's cage asks for, plans it, and starts its supervisor."""

import functools
import math
import os
import socket

from cage_svc import apply
from cage_svc.launcher.grant import HostGrant
from cage_svc.launcher.identity import worker_maps
from cage_svc.launcher.supervisor import start_supervisor
from cage_svc.plan import Plan, plan_worker
from cage_svc.worker.freshness import Freshness
from cage_svc.worker.supervise import Cage, supervise
from cagework_core.errors import BadInput
from cagework_core.linux import landlock
from cagework_core.values.policy import Policy
from cagework_core.values.worker import Preparation

_WORTH_SHARING = 200  # Rules.
_MOST_SHARED = 8


class WorkerStarter:
    def __init__(self, grant: HostGrant) -> None:
        self._grant = grant
        self._abi = landlock.abi()
        self._plan = functools.lru_cache(maxsize=64)(self._plan_anew)
        self._maps = functools.cache(worker_maps)
        self._shared: dict[Plan, tuple[landlock.Ruleset, Freshness]] = {}

    def start(self, preparation: Preparation, reply: socket.socket) -> int:
        confinement = preparation.confinement
        if not math.isfinite(confinement.timeout) or confinement.timeout < 0:
            raise BadInput("the time-out must be a positive number of seconds")
        account = self._grant.account(confinement.user)
        if confinement.unconfined:
            self._grant.admit_opt_out()
            cage = Cage(confinement, account)
            return start_supervisor(None, reply, [], lambda: supervise(cage, reply), flags=0)

        plan = self._plan(confinement.policy, confinement.isolate, preparation.watched)
        ruleset, freshness = self._share(plan) or (None, None)
        own = Freshness(plan, freshness) if preparation.spare or plan.reusable else None
        try:
            cage = Cage(confinement, account, plan, ruleset, own, preparation.spare)
            keep = [held.descriptor for held in (ruleset, own) if held]
            maps = self._maps() if plan.namespaces else None
            return start_supervisor(maps, reply, keep, lambda: supervise(cage, reply), flags=plan.namespaces)
        finally:
            if own:
                os.close(own.descriptor)

    def _plan_anew(self, policy: Policy, isolate: bool, watched: bool) -> Plan:
        plan_worker(policy, self._abi, isolate=isolate, watched=watched)  # Bad input is named before any excess.
        admitted = self._grant.admit_worker(policy)
        return plan_worker(admitted, self._abi, isolate=isolate, watched=watched, services=self._grant.services)

    def _share(self, plan: Plan) -> tuple[landlock.Ruleset, Freshness] | None:
        """One ruleset for all the workers of a large policy, for as long as its paths lead to the same files."""
        if plan.private or sum(len(paths) for _, paths in plan.rules) < _WORTH_SHARING:
            return None
        if plan in self._shared and not self._shared[plan][1].holds():
            self._forget(plan)
        if plan not in self._shared:
            freshness = Freshness(plan)
            try:
                ruleset, missing = apply.prepare(plan)
            except BaseException:
                os.close(freshness.descriptor)
                raise
            self._shared[plan] = ruleset, freshness
            if not all(map(_is_absent, missing)):  # Closed to us, and perhaps open to the worker.
                self._forget(plan)
                return None
            if len(self._shared) > _MOST_SHARED:
                self._forget(next(iter(self._shared)))
        return self._shared[plan]

    def _forget(self, plan: Plan) -> None:
        for held in self._shared.pop(plan):
            os.close(held.descriptor)


def _is_absent(path: bytes) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False
