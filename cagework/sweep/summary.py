"""What a sweep's results come to: how many recipes have each verdict, and which debt they share."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cagework.sweep.result import Result
from cagework_core.text import show
from cagework_core.values.report import Finding, Kind, Verdict

BROKEN = "broken"
STATES = (Verdict.HERMETIC.value, Verdict.IMPURE.value, Verdict.BUILD_FAILED.value, Verdict.NO_EVIDENCE.value, BROKEN)
WORST_FIRST = (BROKEN, Verdict.NO_EVIDENCE, Verdict.IMPURE, Verdict.BUILD_FAILED, Verdict.HERMETIC)
TARGET_SHARE = 0.05


class Debt(NamedTuple):
    """A provider to declare or, if none would help, the file or peer itself."""

    provider: str = ""
    path: bytes = b""
    peer: str = ""

    @property
    def kind(self) -> Kind:
        return Kind.DECLARABLE if self.provider else Kind.IRREDUCIBLE

    @property
    def label(self) -> str:
        return show(self.provider or self.path or self.peer) or "(unnamed)"


class Summary(NamedTuple):
    results: Sequence[Result]
    states: Counter[str]
    judged: int  # The recipes with evidence. Nothing is known of the debt of the others.
    irreducible: int
    debts: Sequence[tuple[Debt, Sequence[Result]]]  # The most shared first.

    @property
    def share(self) -> float | None:
        return self.irreducible / self.judged if self.judged else None

    @property
    def worst(self) -> str:
        return next(state for state in WORST_FIRST if self.states[state])


def state(result: Result) -> str:
    return BROKEN if result.broken else result.report.verdict.value


def debt_of(finding: Finding) -> Debt:
    return Debt(finding.provider) if finding.kind is Kind.DECLARABLE else Debt("", finding.path, finding.peer)


def debts_of(result: Result) -> list[Debt]:
    return list(dict.fromkeys(debt_of(finding) for finding in result.report.denials if finding.kind != Kind.EXPECTED))


def is_irreducible(result: Result) -> bool:
    return any(finding.kind is Kind.IRREDUCIBLE for finding in result.report.denials)


def summarize(results: Sequence[Result]) -> Summary:
    owing: dict[Debt, list[Result]] = {}
    for result in results:
        for debt in debts_of(result):
            owing.setdefault(debt, []).append(result)
    return Summary(
        results,
        Counter(map(state, results)),
        judged=sum(result.report.verdict is not Verdict.NO_EVIDENCE for result in results),
        irreducible=sum(map(is_irreducible, results)),
        debts=sorted(owing.items(), key=lambda item: (-len(item[1]), item[0])),
    )
