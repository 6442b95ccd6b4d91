"""Finding a build's dependencies in one pass, and proving them."""

import os
from typing import TYPE_CHECKING, NamedTuple

from cagework.advice import Log, advised_outcome, advised_report, packages_of
from cagework.runs import Output, Runs
from cagework.services import Services
from cagework_core.errors import BadInput
from cagework_core.sockets import SERVICES
from cagework_core.values.build import Build
from cagework_core.values.derivation import DeriveRequest, Suggestion, SuggestRequest
from cagework_core.values.evidence import Outcome
from cagework_core.values.report import Kind, Report
from cagework_core.values.run import Mode, RunRequest
from policy_svc.api import lacking_links

if TYPE_CHECKING:
    from policy_svc.api import Link

MOST_BUILDS = 3


class Survey(NamedTuple):
    declare: tuple[str, ...]
    unused: tuple[str, ...]
    irreducible: tuple[bytes, ...]
    outcome: Outcome  # Its `survey_gap` says if the record is incomplete.


class Fix(NamedTuple):
    declare: tuple[str, ...]
    report: Report  # Of the last check, which had those declarations.
    builds: int


def survey(services: Services, build: Build, output: Output, *, whole_store: bool = False) -> Survey:
    services.prepare("policy", "cage")
    runs = Runs(services, output)
    job = runs.derive_to_run(DeriveRequest(build, whole_store=whole_store))
    job = job._replace(view=job.view._replace(absent=()))  # A plugin is found by its drop-in, and then shows its use.
    outcome = runs.run(RunRequest(job, Mode.SURVEY))
    found = _suggest(services, build, outcome.opened)
    return Survey(*found, advised_outcome(outcome._replace(notes=job.notes + outcome.notes), build))


def fix(services: Services, build: Build, output: Output) -> Fix:
    """A survey finds the dependencies at every depth at once. The builds that remain are for what it cannot see."""
    if build.out:
        raise BadInput("fix keeps no output. Run check with --out afterwards")
    services.prepare(*SERVICES)
    runs = Runs(services, output)
    surveyed, builds = survey(services, build, log := Log(output)), 1
    # A build may need tools that only the store has. They are not offered at first, lest it take them as options.
    if surveyed.outcome.exit_status and _store_has_more(runs, build):
        surveyed, builds = survey(services, build, output, whole_store=True), 2

    used, declare = surveyed.outcome.opened, surveyed.declare
    # Neither a survey nor a check sees a symlink followed. The clean room goes first, for a check to prove it all.
    if builds == 1 and not surveyed.outcome.exit_status:
        links = _missed_links(services, _declaring(build, declare), surveyed.outcome, bytes(log), output)
        builds += links is not None
        if linking := packages_of(links or ()):
            declare = tuple(sorted({*linking, *_suggest(services, _declaring(build, linking), used).declare}))

    while True:
        _, case = runs.observe(_declaring(build, declare))
        report, builds = services.ask("verdict", "Judge", case, Report), builds + (case.outcome is not None)
        # Under enforcement a build can turn, from a probe that stays denied, to a file that the survey never saw.
        lacking = tuple(finding.path for finding in report.denials if finding.kind is Kind.DECLARABLE)
        if not lacking or builds == MOST_BUILDS:
            return Fix(declare, advised_report(_note_unowned(report, surveyed), build), builds)
        used += lacking
        declare = _suggest(services, build, used).declare
        # Among all that was used, a file may again pass for a probe's. Alone, it cannot.
        declare += _suggest(services, _declaring(build, declare), lacking).declare


def _missed_links(
    services: Services, build: Build, surveyed: Outcome, said: bytes, output: Output
) -> list[Link] | None:
    """The undeclared symlinks that the clean room misses. None if no link is in doubt, and so nothing was built."""
    lacking = lacking_links(build, surveyed.opened)
    if not (suspected := lacking.suspected(said)):
        return None
    runs = Runs(services, log := Log(output))
    outcome = runs.run(RunRequest(runs.derive(DeriveRequest(build, clean_room=True)), Mode.CLEAN_ROOM))
    if not outcome.exit_status:
        return [] if outcome.output_hash == surveyed.output_hash else lacking.missed(bytes(log))
    if missed := lacking.missed(bytes(log)):  # It stopped at the first, and no build is left to find the next.
        return [*missed, *lacking.named(said)]
    return [link for link in suspected if link.is_command]


def _note_unowned(report: Report, surveyed: Survey) -> Report:
    """A check stops at the first file of a toolchain that no package owns. The survey saw them all."""
    denied = {finding.path for finding in report.denials}
    if not report.exit_status or not (more := len(set(surveyed.irreducible) - denied)):
        return report
    note = f"The build also uses files with no provider that this check did not reach: {more:,}. A survey lists them."
    return report._replace(notes=(*report.notes, note))


def _declaring(build: Build, names: tuple[str, ...]) -> Build:
    return build._replace(deps=(*build.deps, *map(os.fsencode, names)))


def _suggest(services: Services, build: Build, used: tuple[bytes, ...]) -> Suggestion:
    return services.ask("policy", "Suggest", SuggestRequest(build, used), Suggestion)


def _store_has_more(runs: Runs, build: Build) -> bool:
    return runs.derive(DeriveRequest(build, whole_store=True)).view != runs.derive(DeriveRequest(build)).view
