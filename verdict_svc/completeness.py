"""Whether a case shows all that its run was denied. Nothing is taken on trust: any doubt is no evidence."""

from typing import NamedTuple

from cagework_core.sockets import READER_GROUP, SYSTEM_READER_DIRECTORY
from cagework_core.text import show
from cagework_core.values.evidence import Evidence, Gap, Outcome
from cagework_core.values.policy import Network
from cagework_core.values.report import Case
from verdict_svc.wording import count, subject

NOT_EXECUTABLE, NOT_FOUND = 126, 127


class Doubt(NamedTuple):
    reason: str
    remedy: str


_FIX = "`cagework fix` finds all that the build needs."
_DOCTOR = "Run `cagework doctor`, then check again."
UNSEEN = "The build has a fixed PATH, and sees nothing in a home directory that no `ro` line names."
NO_OUTCOME = Doubt("nothing says how the build ended", _DOCTOR)
GAPS = {
    Gap.UNSPECIFIED: Doubt("the evidence does not say whether it is complete", _DOCTOR),
    Gap.NO_READER: Doubt(
        "no audit reader can be reached",
        f"Run `sudo cagework setup`. Then check as root, or join the group `{READER_GROUP}` and after that start "
        f"`sudo cagework up --only reader --dir {SYSTEM_READER_DIRECTORY}`. `cagework doctor` gives the commands.",
    ),
    Gap.OLD_KERNEL: Doubt(
        "this kernel's Landlock writes no audit records",
        "Use Linux 6.15 or later, or `cagework cleanroom`, which needs no audit.",
    ),
    Gap.AUDIT_OFF: Doubt("the kernel's audit is off", "Run `sudo cagework setup`, once after each boot."),
    Gap.READER_DEAF: Doubt(
        "no audit record can reach the reader",
        "Start the reader on the host, in the initial user and network namespaces, and not in a container.",
    ),
    Gap.READER_LOST: Doubt(
        "the audit reader went away during the run", "See the reader's log for why, start it, and check again."
    ),
    Gap.NO_CANARY: Doubt(
        "the canary's denial never reached the reader",
        "Run `sudo cagework setup`, and look in `auditctl -l` for a rule that excludes Landlock's records.",
    ),
    Gap.NO_COUNT: Doubt(
        "the kernel's count of denials never arrived",
        "Check again. The count waits for the last process of the build, and the last file that one opened, to go.",
    ),
    Gap.RECORDS_LOST: Doubt(
        "audit records were lost on their way to the reader",
        "Run `sudo cagework setup` to raise the kernel's backlog, and check again with fewer builds at once.",
    ),
    Gap.NOT_LOGGED: Doubt(
        "the kernel counted denials that it did not log",
        "See that audit stays on during the build and that no rule in `auditctl -l` excludes records, and check again.",
    ),
    Gap.TOO_MANY_DENIALS: Doubt(
        "the build had more distinct denials than the reader keeps",
        "Find what it uses with `cagework survey`, declare that, and check again.",
    ),
    Gap.CAGE_LOST: Doubt(
        "the cage service went away during the run", "See the cage service's log for why, start it, and check again."
    ),
    Gap.CLOSURE_CHANGED: Doubt(
        "the dependencies changed during the run", "Check again, while nothing is being installed."
    ),
}


def find_doubt(case: Case) -> Doubt | None:
    # A cage that could not be set has no canary either, and that would be the lesser news.
    if case.outcome and not case.outcome.started:
        return _never_started(case, case.outcome)
    if case.network is Network.HOST:
        return Doubt("the run had the host's network, whose use leaves no record", "Check it with no `network host`.")
    return _incomplete(evidence_of(case))


def evidence_of(case: Case) -> Evidence:
    """With the one gap that the cage finds, and not the reader."""
    if case.evidence.gap is Gap.NONE and case.outcome and case.outcome.changed:
        return case.evidence._replace(gap=Gap.CLOSURE_CHANGED, detail=show(case.outcome.changed))
    return case.evidence


def _incomplete(evidence: Evidence) -> Doubt | None:
    counted, records = evidence.kernel_denials, evidence.records
    if evidence.gap is not Gap.NONE:
        return _gap(evidence.gap, evidence.detail)
    if not evidence.canary_seen:
        return _gap(Gap.NO_CANARY)
    if counted is None:
        return _gap(Gap.NO_COUNT)
    if records < counted:
        return _gap(Gap.RECORDS_LOST, f"{records:,} of {counted:,} arrived")
    if records > counted:
        return Doubt(f"{count(records, 'record')} arrived, but the kernel counted {counted:,}", _DOCTOR)
    listed = sum(denial.count for denial in evidence.denials)
    if listed + 1 != records or any(denial.count < 1 for denial in evidence.denials):
        return Doubt(f"{count(listed, 'denial')} and the canary do not add up to the count of {counted:,}", _DOCTOR)
    return None


def _gap(gap: Gap, detail: str = "") -> Doubt:
    reason, remedy = GAPS[gap]
    return Doubt(f"{reason} ({detail})" if detail else reason, remedy)


def _never_started(case: Case, outcome: Outcome) -> Doubt:
    reason = "the command never started" + (f": {outcome.failure}" if outcome.failure else "")
    entries = case.attributions.entries
    for index, denial in enumerate(case.evidence.denials):
        if "fs.execute" in denial.blockers:
            if provider := entries[index].provider if index < len(entries) else "":
                return Doubt(reason, f"The cage denied it {subject(denial)}. Declare {show(provider)}. {_FIX}")
            return Doubt(
                reason,
                f"The cage denied it {subject(denial)}, which nothing that can be declared provides. "
                "Bring it as a dependency, or grant it with an `ro` line.",
            )
    remedies = {
        NOT_FOUND: f"Check the command's spelling and its interpreter. For && or NAME=VALUE, use `sh -c`. {UNSEEN}",
        NOT_EXECUTABLE: "Check that the command is executable, and is a program or starts with a `#!` line.",
    }
    return Doubt(reason, remedies.get(outcome.exit_status, _DOCTOR))
