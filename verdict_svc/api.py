"""What the front may use without the service. It imports no gRPC, and each format only when it is asked for."""

import importlib

from cagework_core.errors import BadInput
from cagework_core.text import show, suggest
from cagework_core.values.build import Job
from cagework_core.values.derivation import Attributions
from cagework_core.values.report import FORMATS, Case, Rendering, RenderRequest, Report
from verdict_svc.clean_room import same_result
from verdict_svc.judge import judge
from verdict_svc.saved.run import SavedRun

__all__ = ["SavedRun", "dump_evidence", "judge", "judge_saved", "load_evidence", "render", "same_result"]


def render(request: RenderRequest) -> Rendering:
    """The text ends with a newline, and holds no control character of the user's."""
    name = request.format or "human"
    if name not in FORMATS:
        raise BadInput(f'unknown format "{show(name)}".{suggest(name, FORMATS)}')
    module = importlib.import_module(f"verdict_svc.formats.{name.replace('-', '_')}")
    return Rendering(module.render(request.report, request.color) if name == "human" else module.render(request.report))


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
