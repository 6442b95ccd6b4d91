"""SARIF 2.1.0. Only a hermetic build has no result of level "error": silence must not read as success."""

import hashlib
from collections.abc import Sequence
from urllib.parse import quote

from cagework_core import __version__
from cagework_core.text import show
from cagework_core.values.report import Finding, Kind, Report, Verdict
from verdict_svc import wording
from verdict_svc.formats.json import Object, denial, document, dumps

_RULES = {
    "declarable": "The build reached for a file of a dependency that it does not declare.",
    "irreducible": "The build reached for something that no dependency provides.",
    "steered": "The build gives another result when undeclared files are absent.",
    "build_failed": "The build failed, so nothing is proved.",
    "no_evidence": "The evidence is incomplete, so nothing is proved.",
}
# In a message, brackets make a link and braces a placeholder.
_PLAIN = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})


def render(report: Report) -> str:
    return render_all([report])


def render_all(reports: Sequence[Report]) -> str:
    runs = [_run(report) for report in reports]
    return dumps({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": runs})


def _run(report: Report) -> Object:
    results = [_debt(report, finding) for finding in report.denials if finding.kind is not Kind.EXPECTED]
    if not results and report.verdict is not Verdict.HERMETIC:
        rule = "steered" if report.verdict is Verdict.IMPURE else report.verdict.value
        results = [_result(rule, wording.line(f"{report.reason}. {report.remedy}"), report.declared_in)]
    driver = {
        "name": "cagework",
        "version": __version__,
        "rules": [{"id": rule, "shortDescription": {"text": text}} for rule, text in _RULES.items()],
    }
    invocation = {
        "executionSuccessful": report.verdict is not Verdict.NO_EVIDENCE,
        "toolExecutionNotifications": [
            {"level": "note", "message": _message(wording.line(note))} for note in report.notes
        ],
    }
    summary = document(report._replace(denials=()))
    del summary["denials"]
    return {
        "tool": {"driver": driver},
        "automationDetails": {"id": f"cagework/{quote(report.name or 'check', safe='')}/"},
        "invocations": [invocation],
        "results": results,
        "properties": summary,
    }


def _debt(report: Report, finding: Finding) -> Object:
    advice = f"Declare {show(finding.provider)}" if finding.provider else "Nothing that can be declared provides it"
    identity = repr((report.name, finding.path, finding.peer, finding.blockers)).encode()
    return _result(
        finding.kind.value, f"{wording.sentence(finding)}. {advice}.", report.declared_in or finding.path
    ) | {
        "occurrenceCount": finding.count,
        "partialFingerprints": {"denial/v1": hashlib.sha256(identity).hexdigest()},
        "properties": denial(finding),
    }


def _result(rule: str, text: str, file: bytes) -> Object:
    result: Object = {"ruleId": rule, "level": "error", "message": _message(text)}
    if file:
        uri = ("file://" if file.startswith(b"/") else "") + quote(file)
        result["locations"] = [{"physicalLocation": {"artifactLocation": {"uri": uri}}}]
    return result


def _message(text: str) -> Object:
    return {"text": text.translate(_PLAIN)}
