"""The real process, caged, over gRPC."""

import subprocess
import sys
from pathlib import Path

import pytest

from cagework_core.errors import BadInput
from cagework_core.rpc.server import OPERATIONS
from cagework_core.rpc.stub import Stub
from cagework_core.values.evidence import Gap
from cagework_core.values.operations import Counters, CountersRequest
from cagework_core.values.report import FORMATS, Rendering, RenderRequest, Report, Verdict
from tests.verdict.cases import CASES, NASTY, case, denied, nasty_case
from verdict_svc import api
from verdict_svc.servicer import DESCRIPTOR


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdict")
    command = [sys.executable, "-m", "verdict_svc", "--dir", folder, "--lifeline"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        stub = Stub("verdict", str(folder / "verdict.sock"), DESCRIPTOR)
        stub.pid = process.pid
        yield stub
        stub.close()


@pytest.mark.parametrize("form", FORMATS)
def test_the_caged_service_answers_as_the_library_does(service, form):
    for subject in (*CASES.values(), *map(nasty_case, NASTY)):
        report = service.call("Judge", subject, Report)
        assert report == api.judge(subject)
        request = RenderRequest(report, form, color=True)
        assert service.call("Render", request, Rendering) == api.render(request)


def test_it_holds_no_privilege(service):
    status = Path(f"/proc/{service.pid}/status").read_text()
    assert "CapPrm:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status


def test_an_unset_gap_is_no_evidence(service):
    unset = case()._replace(evidence=case().evidence._replace(gap=Gap.UNSPECIFIED))
    assert service.call("Judge", unset, Report).verdict is Verdict.NO_EVIDENCE


def test_an_unknown_format_is_bad_input(service):
    with pytest.raises(BadInput, match="unknown format"):
        service.call("Render", RenderRequest(Report(Verdict.HERMETIC), "yaml"), Rendering)


def test_it_counts_runs_by_verdict(service):
    operations = Stub("verdict", service.path, OPERATIONS)

    def impure():
        return dict(operations.call("GetCounters", CountersRequest(), Counters).counters).get("runs.impure", 0)

    before = impure()
    service.call("Judge", case(denied(b"/etc/motd")), Report)
    assert impure() == before + 1
    operations.close()


def test_fifty_thousand_denials(service):
    subject = case(*(denied(b"/usr/include/%d/%d.h" % (n % 500, n), f"p{n % 500}") for n in range(50_000)))
    report = service.call("Judge", subject, Report)
    assert (len(report.denials), len(report.declare)) == (50_000, 500)
    assert service.call("Render", RenderRequest(report), Rendering).text.count("\n") < 80
