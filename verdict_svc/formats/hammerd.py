"""The line that the hammerd orchestrator reads."""

import json

from cagework_core.errors import BadInput
from cagework_core.text import show
from cagework_core.values.report import Finding, Report, Verdict
from verdict_svc.formats.json import Object, subject

STATES = {Verdict.HERMETIC: "Hermetico", Verdict.IMPURE: "Impuro", Verdict.NO_EVIDENCE: "SinEvidencia"}
MAX_BYTES = 250_000_000  # The line repeats a denial for each record, and must fit one gRPC message.

_compact = json.JSONEncoder(separators=(",", ":")).encode


def render(report: Report) -> str:
    head: Object = {
        "estado": STATES.get(report.verdict, STATES[Verdict.NO_EVIDENCE]),
        "canario_visto": report.canary_seen,
        "contador_kernel": report.kernel_denials,
    }
    # Without these, expecting each denial of an impure line would make a failed or steered build hermetic.
    if report.verdict is Verdict.IMPURE and report.exit_status:
        head["exit_status"] = report.exit_status
    if report.verdict is Verdict.IMPURE and report.confirmed is False:
        head["confirmed"] = False
    entries = [(_entry(finding) + ",", finding.count) for finding in report.denials]
    if sum(len(entry) * times for entry, times in entries) > MAX_BYTES:
        raise BadInput(f"the hammerd line would pass its limit of {MAX_BYTES:,} bytes. Use `--format json`.")
    denials = "".join(entry * times for entry, times in entries).removesuffix(",")
    return f'{_compact(head).removesuffix("}")},"denials":[{denials}]}}\n'


def _entry(finding: Finding) -> str:
    entry: Object = {"blockers": ",".join(finding.blockers), **subject(finding), "class": finding.kind.value}
    if finding.by_program:  # Without them, the line of a hermetic build would be judged impure.
        entry["programs"] = [show(program) for program in finding.programs]
    return _compact(entry)
