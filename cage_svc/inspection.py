"""A policy's filter, for people and for other tools."""

from collections.abc import Sequence

from cage_svc.seccomp import bpf
from cage_svc.seccomp.arch import ARCHES
from cage_svc.seccomp.compiler import compile_rules, layers_of
from cage_svc.seccomp.explain import explain_call, explain_filter, parse_call
from cage_svc.worker.filters import worker_layers
from cage_svc.worker.restrictions import restrictions_for
from cagework_core.linux import landlock
from cagework_core.values.policy import Policy


class Inspection:
    def __init__(self, policy: Policy, arch: str | None, *, launched: bool) -> None:
        """`launched` is for the filter that a worker of this policy is started under, on this kernel."""
        target = ARCHES[arch] if arch else None
        if launched:
            restrictions = restrictions_for(policy.network, max(landlock.abi(), 1), watched=False)
            self._layers = worker_layers(policy, restrictions, launched=True, arch=target)
        else:
            self._layers = layers_of(policy, target)
        self._program = compile_rules(self._layers, policy.name)
        self.notes = self._layers[0].notes

    def encode(self) -> bytes:
        return bpf.encode(self._program)

    def explain(self) -> list[str]:
        return list(explain_filter(self._layers, self._program))

    def evaluate(self, call: Sequence[str]) -> list[str]:
        """`call` is a name or a number, and then arguments."""
        return list(explain_call(self._layers, self._program, parse_call(call, self._layers[0].arch)))
