"""The `--evidence` file. Its layout is spelt out here, so that a change to the values cannot change stored files.

Every version must open in every later release. Bytes are percent-encoded, as in a URL.
"""

import json
from typing import Any
from urllib.parse import quote_from_bytes, unquote_to_bytes

from cagework_core import __version__
from cagework_core.errors import BadInput
from cagework_core.values.build import Job, Layer
from cagework_core.values.evidence import Denial, Evidence, Gap, Outcome, Output
from cagework_core.values.policy import Access, Grant, Network, Policy
from cagework_core.values.report import Case
from verdict_svc.completeness import evidence_of
from verdict_svc.saved.fields import Fields
from verdict_svc.saved.run import Cage, SavedRun

KEY, VERSION = "cagework_evidence", 1
_GAPS = {gap.name.lower(): gap for gap in Gap}
_NETWORKS = {network.name.lower(): network for network in Network}
_ACCESSES = {access.name.lower(): access for access in Access}
_READABLE = bytes(byte for byte in range(0x20, 0x7F) if byte != ord("%"))


def syscall_rules(policy: Policy) -> tuple[str, ...]:
    return tuple(source.text for source in (policy.oci_profile, *policy.syscalls) if source)


def dump(job: Job, case: Case) -> bytes:
    """The environment is left out: it grants nothing, and may hold secrets."""
    evidence = evidence_of(case)
    content = {
        KEY: VERSION,
        "written_by": f"cagework {__version__}",
        "name": case.name,
        "evidence": {
            "gap": evidence.gap.name.lower(),
            "detail": evidence.detail,
            "canary_seen": evidence.canary_seen,
            "kernel_denials": evidence.kernel_denials,
            "records": evidence.records,
            "denials": [_dump_denial(denial) for denial in evidence.denials],
        },
        "outcome": _dump_outcome(case.outcome) if case.outcome else None,
        "clean_rooms": [_dump_outcome(room) for room in case.clean_rooms],
        "cage": {
            "command": [_text(word) for word in job.command],
            "policy_digest": job.policy_digest,
            "root": _text(job.view.root),
            "layers": [{"source": _text(layer.source), "target": _text(layer.target)} for layer in job.view.layers],
            "network": job.policy.network.name.lower(),
            "syscalls": syscall_rules(job.policy),
            "grants": [
                {"access": grant.access.name.lower(), "why": grant.why, "paths": [_text(path) for path in grant.paths]}
                for grant in job.policy.grants
            ],
        },
    }
    return json.dumps(content, indent=1).encode() + b"\n"


def load(file: Fields) -> SavedRun:
    if (version := file.get(KEY, int)) != VERSION:
        raise BadInput(f"evidence of version {version} is unknown to cagework {__version__}. Use a later release.")
    evidence, cage = file.object("evidence"), file.object("cage")
    case = Case(
        Evidence(
            evidence.choice("gap", _GAPS),
            evidence.get("detail", str),
            evidence.get("canary_seen", bool),
            evidence.optional("kernel_denials", int),
            evidence.get("records", int),
            tuple(map(_load_denial, evidence.objects("denials"))),
        ),
        _load_outcome(file.object("outcome")) if "outcome" in file else None,
        name=file.get("name", str),
        policy_digest=cage.get("policy_digest", str),
        network=cage.choice("network", _NETWORKS),
        clean_rooms=tuple(map(_load_outcome, file.objects("clean_rooms"))),
    )
    layers = [Layer(_bytes(layer, "source"), _bytes(layer, "target")) for layer in cage.objects("layers")]
    grants = [
        Grant(grant.choice("access", _ACCESSES), _paths(grant), grant.get("why", str))
        for grant in cage.objects("grants")
    ]
    command = tuple(map(unquote_to_bytes, cage.texts("command")))
    return SavedRun(case, Cage(command, _bytes(cage, "root"), tuple(layers), tuple(grants), cage.texts("syscalls")))


def _dump_denial(denial: Denial) -> dict[str, Any]:
    return {
        "path": _text(denial.path),
        "peer": denial.peer,
        "blockers": denial.blockers,
        "count": denial.count,
        "programs": [_text(program) for program in denial.programs],
    }


def _load_denial(denial: Fields) -> Denial:
    programs = tuple(map(unquote_to_bytes, denial.texts("programs")))
    path = denial.path("path", _bytes(denial, "path"))
    return Denial(path, denial.texts("blockers"), denial.get("count", int), programs, denial.get("peer", str))


def _dump_outcome(outcome: Outcome) -> dict[str, Any]:
    return {
        "started": outcome.started,
        "failure": outcome.failure,
        "exit_status": outcome.exit_status,
        "timed_out": outcome.timed_out,
        "output_hash": outcome.output_hash,
        "outputs": [{"path": _text(output.path), "digest": output.digest.hex()} for output in outcome.outputs],
        "notes": outcome.notes,
    }


def _load_outcome(outcome: Fields) -> Outcome:
    return Outcome(
        outcome.get("started", bool),
        outcome.get("failure", str),
        outcome.get("exit_status", int),
        outcome.get("timed_out", bool),
        outcome.get("output_hash", str),
        tuple(Output(_bytes(output, "path"), output.hex("digest")) for output in outcome.objects("outputs")),
        notes=outcome.texts("notes"),
    )


def _text(raw: bytes) -> str:
    return quote_from_bytes(raw, _READABLE)


def _bytes(fields: Fields, key: str) -> bytes:
    return unquote_to_bytes(fields.get(key, str))


def _paths(grant: Fields) -> tuple[bytes, ...]:
    return tuple(map(unquote_to_bytes, grant.texts("paths")))
