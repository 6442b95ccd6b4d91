"""The JSON report. The other JSON formats take their names and their parts from here."""

import json
from collections.abc import Sequence
from typing import Any

from cagework_core.text import show
from cagework_core.values.report import Finding, Report

SCHEMA = 1
Object = dict[str, Any]


def render(report: Report) -> str:
    return dumps(document(report))


def dumps(content: Object) -> str:
    """One line of ASCII, so that no name can reach a terminal as a control character."""
    return json.dumps(content) + "\n"


def document(report: Report) -> Object:
    content = {
        "schema": SCHEMA,
        "name": report.name,
        "verdict": report.verdict.value,
        "reason": report.reason,
        "remedy": report.remedy,
        "exit_status": report.exit_status,
        "output_hash": report.output_hash,
        "policy_digest": report.policy_digest,
        "evidence": {
            "canary_seen": report.canary_seen,
            "kernel_denials": report.kernel_denials,
            "records": report.records,
        },
        "denials": [denial(finding) for finding in report.denials],
        "declare": report.declare,
        "unmatched": [name("pattern", entry.pattern) | {"origin": entry.origin} for entry in report.unmatched],
        "notes": report.notes,
    }
    if report.confirmed is not None:
        content |= {"confirmed": report.confirmed, "reproducible": report.reproducible}
        content |= names("differing", report.differing)
    return content


def denial(finding: Finding) -> Object:
    return {
        **subject(finding),
        "blockers": finding.blockers,
        "count": finding.count,
        **names("programs", finding.programs),
        "class": finding.kind.value,
        "provider": finding.provider,
        "why": finding.why,
    }


def subject(finding: Finding) -> Object:
    return name("path", finding.path) | ({"peer": finding.peer} if finding.peer else {})


def name(key: str, raw: bytes) -> Object:
    """JSON has no bytes, and strict parsers refuse lone surrogates: a name that is not UTF-8 also comes as hex."""
    try:
        return {key: raw.decode()}
    except UnicodeDecodeError:
        return {key: show(raw), f"{key}_hex": raw.hex()}


def names(key: str, raws: Sequence[bytes]) -> Object:
    try:
        return {key: [raw.decode() for raw in raws]}
    except UnicodeDecodeError:
        return {key: [name(key, raw)[key] for raw in raws], f"{key}_hex": [raw.hex() for raw in raws]}
