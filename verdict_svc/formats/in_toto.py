"""An in-toto Statement v1, unsigned: its subject is the output, and its predicate the JSON report."""

import hashlib

from cagework_core.values.report import Report
from verdict_svc.formats.json import document, dumps

PREDICATE_TYPE = "urn:cagework:verdict:v1"


def render(report: Report) -> str:
    predicate = document(report)
    algorithm, _, digest = report.output_hash.partition(":")
    if digest:
        subject = {"name": report.name or "out", "digest": {algorithm: digest}}
    else:  # A statement must have a subject, and a run with no output vouches for nothing but its own report.
        subject = {"name": "report", "digest": {"sha256": hashlib.sha256(dumps(predicate).encode()).hexdigest()}}
    return dumps(
        {
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [subject],
            "predicateType": PREDICATE_TYPE,
            "predicate": predicate,
        }
    )
