"""A case to its verdict: the first of no_evidence, impure, build_failed and hermetic that applies."""

from cagework_core.values.derivation import Attribution
from cagework_core.values.evidence import Denial, Outcome
from cagework_core.values.policy import Network
from cagework_core.values.report import Case, Finding, Kind, Report, Verdict
from verdict_svc import clean_room
from verdict_svc.completeness import NO_OUTCOME, NOT_FOUND, UNSEEN, Doubt, find_doubt
from verdict_svc.ranking import rank

_KILLED = 128 + 9
_SILENT = (
    "These fail without a denial: a missing file, such as any in a home directory or /var/tmp; "
    "chown and mknod, unless under fakeroot; a call that seccomp refuses."
)
_LOOPBACK = "Loopback is allowed. The network namespace blocks the outside, but attempts on it are not recorded."


def judge(case: Case) -> Report:
    if doubt := find_doubt(case):
        return without_evidence(case, doubt)
    if (outcome := case.outcome) is None:
        return without_evidence(case, NO_OUTCOME)
    failure = _failure(outcome)
    findings = rank(_classify(case), failed=failure is not None)
    report = _facts(case)._replace(
        denials=findings,
        declare=tuple(dict.fromkeys(finding.provider for finding in findings if finding.kind is Kind.DECLARABLE)),
        unmatched=case.attributions.unmatched,
    )
    if any(finding.kind is not Kind.EXPECTED for finding in findings):
        report = report._replace(verdict=Verdict.IMPURE, reason=failure.reason if failure and outcome.timed_out else "")
    elif failure:
        report = report._replace(verdict=Verdict.BUILD_FAILED, reason=failure.reason, remedy=failure.remedy)
    else:
        report = report._replace(verdict=Verdict.HERMETIC)
    return _confirm(case, report, clean_room.compare(outcome, case.clean_rooms)) if case.clean_rooms else report


def without_evidence(case: Case, doubt: Doubt) -> Report:
    confirmed = False if case.clean_rooms else None
    return _facts(case)._replace(reason=doubt.reason, remedy=doubt.remedy, confirmed=confirmed)


def _facts(case: Case) -> Report:
    evidence, outcome = case.evidence, case.outcome or Outcome(started=False)
    loopback = [_LOOPBACK] if case.network is Network.LOOPBACK else []
    return Report(
        Verdict.NO_EVIDENCE,
        exit_status=_exit_status(outcome),
        output_hash=outcome.output_hash if outcome.started else "",
        canary_seen=evidence.canary_seen,
        kernel_denials=evidence.kernel_denials,
        records=evidence.records,
        name=case.name,
        policy_digest=case.policy_digest,
        declared_in=case.declared_in,
        declared_as=case.declared_as,
        notes=tuple(dict.fromkeys([*case.notes, *outcome.notes, *loopback])),
    )


def _exit_status(outcome: Outcome) -> int | None:
    """A build that timed out was killed, and no format may show it as a success."""
    if not outcome.started:
        return None
    return outcome.exit_status or (_KILLED if outcome.timed_out else 0)


def _classify(case: Case) -> list[Finding]:
    denials, entries = case.evidence.denials, case.attributions.entries
    if len(entries) != len(denials):  # They answer other denials, and must excuse none of these.
        entries = (Attribution(),) * len(denials)
    return list(map(_finding, denials, entries, strict=True))


def _finding(denial: Denial, attribution: Attribution) -> Finding:
    if attribution.expectation:
        kind, why = Kind.EXPECTED, attribution.expectation.why or attribution.expectation.origin
    else:
        kind, why = Kind.DECLARABLE if attribution.provider else Kind.IRREDUCIBLE, attribution.hint
    facts = (denial.path, denial.blockers, denial.count, denial.programs, denial.peer)
    return Finding(*facts, kind, attribution.provider, why, attribution.by_program)


def _failure(outcome: Outcome) -> Doubt | None:
    if outcome.timed_out:
        return Doubt("the build timed out", "Raise the time-out, or see in the build's output where it hung.")
    if outcome.exit_status:
        cause = UNSEEN if outcome.exit_status == NOT_FOUND else _SILENT
        return Doubt(f"the build exited with {outcome.exit_status}", f"See the build's output. {cause}")
    return None


def _confirm(case: Case, report: Report, comparison: clean_room.Comparison) -> Report:
    if comparison.overrule is Verdict.NO_EVIDENCE and report.verdict is Verdict.HERMETIC:
        return without_evidence(case, Doubt(comparison.reason, comparison.remedy))
    report = report._replace(
        confirmed=comparison.confirmed, reproducible=comparison.reproducible, differing=comparison.differing
    )
    if comparison.overrule is Verdict.IMPURE and report.verdict is not Verdict.IMPURE:
        return report._replace(verdict=Verdict.IMPURE, reason=comparison.reason, remedy=comparison.remedy)
    if report.verdict is Verdict.HERMETIC:
        return report._replace(reason=comparison.reason, remedy=comparison.remedy)
    return report._replace(notes=(*report.notes, comparison.reason)) if comparison.reason else report
