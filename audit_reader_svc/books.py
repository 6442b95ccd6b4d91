"""Closing the books of one run: whether its evidence is complete, and if not, why."""

from audit_reader_svc.source import Finding
from audit_reader_svc.tally import Mishaps, Tally
from cagework_core.values.evidence import Evidence, Gap


def close_books(tally: Tally, mishaps: Mishaps, hearing: Finding, waited: float) -> Evidence:
    """`mishaps` are the reader's totals now, and `hearing` says whether records still arrive."""
    gap, detail = _find_gap(tally, mishaps, hearing, waited)
    # The kernel introduces a domain right after its first record. One that it did not introduce after the canary had a
    # life before, so it may be a stranger's, lured to a file with that name.
    own = tally.creator is not None or tally.records == tally.kernel_denials
    denials = tally.take_denials() if own else ()
    seen = tally.domain is not None
    return Evidence(gap, detail, seen, tally.kernel_denials, tally.records, denials, tuple(tally.refused_calls))


def _find_gap(tally: Tally, mishaps: Mishaps, hearing: Finding, waited: float) -> Finding:
    if tally.overflow:
        return Finding(Gap.TOO_MANY_DENIALS, tally.overflow)
    if tally.records == tally.kernel_denials:  # Whatever else went wrong on the host, it did not touch this run.
        return Finding(Gap.NONE)
    symptom = _symptom(tally, waited)
    if mishaps.turned_off != tally.mishaps.turned_off:
        return Finding(Gap.AUDIT_OFF, f"audit was turned off during the run, and {symptom.detail}")
    if dropped := (mishaps.dropped - tally.mishaps.dropped) & 0xFFFFFFFF:
        return Finding(Gap.RECORDS_LOST, f"the reader's queue overflowed by {dropped:,} records, and {symptom.detail}")
    return symptom if hearing.gap is Gap.NONE else hearing


def _symptom(tally: Tally, waited: float) -> Finding:
    if tally.domain is None:
        return Finding(Gap.NO_CANARY, "no record of the canary came")
    if tally.kernel_denials is None:
        return Finding(Gap.NO_COUNT, f"the kernel's count did not come within {waited:.1f} s")
    counts = f"the kernel counted {tally.kernel_denials:,} denials, of which {tally.records:,} arrived"
    if tally.records > tally.kernel_denials:
        return Finding(Gap.NO_COUNT, f"the kernel's count of {tally.kernel_denials:,} is below the records received")
    if tally.creator is None:
        return Finding(Gap.NOT_LOGGED, f"{counts}: the canary was not the domain's first")
    if tally.logs_after_exec:
        return Finding(Gap.RECORDS_LOST, f"{counts}: its backlog or its rate limit dropped the rest")
    return Finding(Gap.NOT_LOGGED, f"{counts}: logging is off across execve, or the kernel dropped the rest")
