"""VerdictService of verdict_service.proto."""

from cagework_core import telemetry
from cagework_core.rpc.handlers import Call
from cagework_core.stubs import verdict_service_pb2
from cagework_core.values.report import FORMATS, Case, Rendering, RenderRequest, Report, Verdict
from verdict_svc import api

DESCRIPTOR = verdict_service_pb2.DESCRIPTOR.services_by_name["VerdictService"]


class VerdictService:
    def __init__(self) -> None:
        # Once the service is caged it can import nothing, so each format runs once before that.
        for name in FORMATS:
            api.render(RenderRequest(Report(Verdict.NO_EVIDENCE), name))

    def judge(self, request: Case, call: Call) -> Report:
        report = api.judge(request)
        telemetry.count(f"runs.{report.verdict}")
        return report

    def render(self, request: RenderRequest, call: Call) -> Rendering:
        return api.render(request)
