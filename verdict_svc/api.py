"""What the front may use without the service. It imports no gRPC, and each format only when it is asked for."""

import importlib
from collections.abc import Sequence
from typing import Any

from cagework_core.errors import BadInput
from cagework_core.text import show
from cagework_core.values.build import Job
from cagework_core.values.derivation import Attributions
from cagework_core.values.report import FORMATS, Case, Rendering, RenderRequest, Report
from verdict_svc import wording
from verdict_svc.clean_room import same_result
from verdict_svc.judge import judge
from verdict_svc.paint import painter
from verdict_svc.saved.run import SavedRun

__all__ = [
    "SavedRun",
    "dump_evidence",
    "json_document",
    "json_name",
    "json_names",
    "judge",
    "judge_saved",
    "load_evidence",
    "painter",
    "render",
    "render_all",
    "same_result",
    "wording",
]


def render(request: RenderRequest) -> Rendering:
    """The text ends with a newline, and holds no control character of the user's."""
    name = request.format or "human"
    if name == "human":
        return Rendering(_format(name).render(request.report, request.color))
    return Rendering(_format(name).render(request.report))


def render_all(reports: Sequence[Report], name: str) -> str:
    """One document in the formats that can hold several reports, and else one report after another."""
    module = _format(name)
    return str(module.render_all(reports)) if hasattr(module, "render_all") else "".join(map(module.render, reports))


def json_document(report: Report) -> dict[str, Any]:
    from verdict_svc.formats.json import document

    return document(report)


def json_name(key: str, raw: bytes) -> dict[str, Any]:
    """The fields that carry a name in JSON: `key`, and `key_hex` too if it is not UTF-8."""
    from verdict_svc.formats.json import name

    return name(key, raw)


def json_names(key: str, raws: Sequence[bytes]) -> dict[str, Any]:
    from verdict_svc.formats.json import names

    return names(key, raws)


def dump_evidence(job: Job, case: Case) -> bytes:
    """The content of an `--evidence` file."""
    from verdict_svc.saved import evidence_file

    return evidence_file.dump(job, case)


def load_evidence(path: str) -> SavedRun:
    """Reads an `--evidence` file or a hammerd line. "-" is standard input."""
    from verdict_svc.saved import reading

    return reading.load(path)


def judge_saved(saved: SavedRun, job: Job, attributions: Attributions) -> Report:
    """Judges a saved run as a run of the job. The attributions answer `saved.case.evidence.denials`."""
    from verdict_svc.saved import rejudge

    return rejudge.judge_again(saved, job, attributions)


def _format(name: str) -> Any:
    if name not in FORMATS:
        raise BadInput(f'unknown format "{show(name)}". Use one of {", ".join(FORMATS)}.')
    return importlib.import_module(f"verdict_svc.formats.{name.replace('-', '_')}")
