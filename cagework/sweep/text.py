"""A sweep in each `--format`."""

import json
from collections.abc import Iterator
from typing import Any

from cagework.sweep.result import Result
from cagework.sweep.summary import BROKEN, STATES, TARGET_SHARE, Debt, Summary, debts_of, state
from cagework_core.text import show
from cagework_core.values.report import Verdict
from verdict_svc import api
from verdict_svc.api import wording

_SCHEMA = 1
_DEBTS, _NAMED, _WIDEST_NAME = 15, 4, 32


def render(summary: Summary, name: str, color: bool) -> str:
    if name == "human":
        return "\n".join(_human(summary, color)) + "\n"
    if name == "json":
        return json.dumps(_document(summary)) + "\n"
    return api.render_all([result.report for result in summary.results], name)


def tally(summary: Summary) -> str:
    states = ", ".join(f"{summary.states[name]:,} {name}" for name in STATES if summary.states[name])
    reused = sum(result.reused for result in summary.results)
    return f"{wording.count(len(summary.results), 'recipe')}: {states}" + (f" ({reused:,} reused)" if reused else "")


def share(summary: Summary) -> str:
    if summary.share is None:
        return "Irreducible debt: unknown, since no recipe has evidence"
    return (
        f"Irreducible debt: {summary.irreducible:,} of {wording.count(summary.judged, 'recipe')} with evidence, "
        f"{summary.share:.1%} (the aim is below {TARGET_SHARE:.0%})"
    )


def gist(result: Result) -> str:
    """What to do about a recipe, in one line."""
    report = result.report
    irreducible = [debt.label for debt in debts_of(result) if not debt.provider]
    parts = (
        f"declare {wording.some([show(name) for name in report.declare], _NAMED)}" if report.declare else "",
        f"irreducible: {wording.some(irreducible, 2)}" if irreducible else "",
        wording.failure(report),
    )
    return "; ".join(filter(None, parts))


def _human(summary: Summary, color: bool) -> Iterator[str]:
    paint = api.painter(color)
    yield paint("heading", tally(summary))
    yield share(summary)
    yield ""
    width = min(max(len(show(result.report.name)) for result in summary.results), _WIDEST_NAME)
    for result in summary.results:
        label = paint(result.report.verdict, state(result).ljust(len(Verdict.BUILD_FAILED)))
        yield f"  {label}  {show(result.report.name):{width}}  {gist(result)}".rstrip()
    if summary.debts:
        yield ""
        yield paint("heading", "Debt, by the number of recipes that share it")
    for debt, owing in summary.debts[:_DEBTS]:
        names = wording.some([show(result.report.name) for result in owing], _NAMED)
        yield f"  {len(owing):5,}  {debt.kind:11}  {debt.label}  {paint('aside', f'({names})')}"
    if len(summary.debts) > _DEBTS:
        yield f"         and {len(summary.debts) - _DEBTS:,} more"
    lacking = (result.report for result in summary.results if state(result) == Verdict.NO_EVIDENCE)
    for remedy in dict.fromkeys(report.remedy for report in lacking if report.remedy):
        yield ""
        yield wording.line(remedy)


def _document(summary: Summary) -> dict[str, Any]:
    return {
        "schema": _SCHEMA,
        "verdicts": {name: summary.states[name] for name in STATES},
        "judged": summary.judged,
        "irreducible": summary.irreducible,
        "irreducible_share": summary.share,
        "debt": [_debt(debt) | {"recipes": [result.report.name for result in owing]} for debt, owing in summary.debts],
        "recipes": [_recipe(result) for result in summary.results],
    }


def _debt(debt: Debt) -> dict[str, Any]:
    return {"class": debt.kind.value, "provider": debt.provider, **api.json_name("path", debt.path), "peer": debt.peer}


def _recipe(result: Result) -> dict[str, Any]:
    return api.json_document(result.report) | {
        **api.json_name("recipe", result.recipe),
        BROKEN: result.broken,
        "reused": result.reused,
        "host": result.host,
        "seconds": round(result.seconds, 3),
        "log": result.log.decode(errors="replace"),
    }
