"""The RPCs of policy_service.proto."""

from concurrent.futures import ThreadPoolExecutor

from cagework_core.rpc.handlers import Call
from cagework_core.stubs import policy_service_pb2
from cagework_core.values.build import Job
from cagework_core.values.derivation import (
    AttributeRequest,
    Attributions,
    DeriveRequest,
    ProfileRequest,
    Suggestion,
    SuggestRequest,
)
from cagework_core.values.policy import Policy
from policy_svc import api

DESCRIPTOR = policy_service_pb2.DESCRIPTOR.services_by_name["PolicyService"]


class PolicyService:
    def __init__(self) -> None:
        self._background = ThreadPoolExecutor(1)

    def derive(self, request: DeriveRequest, call: Call) -> Job:
        job = api.derive(request)
        if job.command and not request.clean_room:
            # Once the reply is out. If it fails, Attribute meets the same failure and reports it.
            call.add_callback(lambda: self._prepare(request))
        return job

    def attribute(self, request: AttributeRequest, call: Call) -> Attributions:
        return api.attribute(request)

    def suggest(self, request: SuggestRequest, call: Call) -> Suggestion:
        return api.suggest(request)

    def resolve_profile(self, request: ProfileRequest, call: Call) -> Policy:
        return api.resolve_profile(request, in_service=True)

    def _prepare(self, request: DeriveRequest) -> None:
        self._background.submit(api.prepare_attribution, request.build)
