"""A sweep as one HTML page that needs no other file. Without its script it still shows everything."""

import base64
import hashlib
import html
from collections.abc import Iterable, Iterator
from importlib.resources import files

from cagework.sweep import text
from cagework.sweep.result import Result
from cagework.sweep.summary import STATES, TARGET_SHARE, Debt, Summary, debts_of, is_irreducible, state
from cagework_core import __version__
from cagework_core.text import show
from cagework_core.values.report import Finding, Kind
from verdict_svc.api import wording

_DEBTS, _FINDINGS = 15, 200


class Markup(str):
    """HTML that is safe as it stands. Every other string is escaped on its way into an element."""


def element(tag: str, *children: str | Iterable[str], **attributes: object) -> Markup:
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    inner = "".join(part if isinstance(part, Markup) else html.escape(part) for part in parts)
    pairs = "".join(
        f' {name.strip("_").replace("_", "-")}="{html.escape(str(value))}"' for name, value in attributes.items()
    )
    return Markup(f"<{tag}{pairs}>" + ("" if tag in ("meta", "input") else f"{inner}</{tag}>"))


def render(summary: Summary) -> str:
    style, script = (Markup(files(__package__).joinpath(name).read_text("utf-8")) for name in ("page.css", "page.js"))
    policy = f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}"
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=policy),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", f"cagework sweep: {text.tally(summary)}"),
        element("style", style),
    )
    ranks = {debt: rank for rank, (debt, _) in enumerate(summary.debts[:_DEBTS])}
    body = element(
        "body",
        element("header", element("h1", "cagework sweep"), element("p", text.tally(summary), id="tally")),
        element("div", _verdicts(summary), _share(summary), class_="cards"),
        _shared_debt(summary),
        element("section", _filters(summary), (_recipe(result, ranks) for result in summary.results)),
        element("footer", f"cagework {__version__}"),
        element("script", script),
    )
    return f"<!DOCTYPE html>\n{element('html', head, body, lang='en')}\n"


def _allowed(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def _bar(parts: Iterable[tuple[str, int]], whole: int, label: str) -> Markup:
    def segments() -> Iterator[Markup]:
        start = 0
        for name, size in parts:
            yield element("rect", x=start, width=size, height=1, class_=name)
            start += size

    shape = {"viewBox": f"0 0 {whole} 1", "preserveAspectRatio": "none"}
    return element("svg", segments(), class_="bar", role="img", aria_label=label, **shape)


def _verdicts(summary: Summary) -> Markup:
    present = [(name, summary.states[name]) for name in STATES if summary.states[name]]
    legend = (
        element("button", element("b", f"{size:,}"), f" {name}", class_=name, data_state=name, aria_pressed="false")
        for name, size in present
    )
    chart = _bar(present, len(summary.results), text.tally(summary))
    return element("section", element("h2", "Verdicts"), chart, element("div", legend, class_="legend"))


def _share(summary: Summary) -> Markup:
    if summary.share is None:
        figure, standing = "?", "no_evidence"
    else:
        figure, standing = f"{summary.share:.1%}", "hermetic" if summary.share < TARGET_SHARE else "impure"
    return element(
        "section",
        element("h2", "Irreducible share"),
        element("p", figure, id="share", class_=standing),
        element("p", text.share(summary), class_="aside"),
    )


def _shared_debt(summary: Summary) -> str:
    if not summary.debts:
        return ""
    rows = (
        element(
            "button",
            element("code", debt.label),
            element("span", debt.kind, class_=debt.kind),
            _bar([(debt.kind, len(owing))], len(summary.debts[0][1]), wording.count(len(owing), "recipe")),
            element("b", f"{len(owing):,}"),
            data_debt=rank,
            aria_pressed="false",
        )
        for rank, (debt, owing) in enumerate(summary.debts[:_DEBTS])
    )
    rest = len(summary.debts) - _DEBTS
    return element(
        "section",
        element("h2", "Debt, by the number of recipes that share it"),
        element("div", rows, class_="debts"),
        element("p", f"and {rest:,} more", class_="aside") if rest > 0 else "",
    )


def _filters(summary: Summary) -> Markup:
    return element(
        "div",
        element("h2", "Recipes"),
        element("output", f"{len(summary.results):,} shown", id="shown", class_="aside"),
        element("label", element("input", type="checkbox", id="irreducible"), " only irreducible debt"),
        element("input", type="search", id="search", placeholder="Recipe, file or package", aria_label="Search"),
        class_="filters",
    )


def _recipe(result: Result, ranks: dict[Debt, int]) -> Markup:
    report = result.report
    facts = (show(result.recipe), show(result.host), report.output_hash, "reused" if result.reused else "")
    heading = element(
        "summary",
        element("span", state(result), class_=f"badge {state(result)}"),
        element("b", show(report.name)),
        element("span", text.gist(result), class_="gist"),
        element("span", f"{result.seconds:.1f} s" if result.seconds else "", class_="aside"),
    )
    debt = [finding for finding in report.denials if finding.kind is not Kind.EXPECTED]
    expected = [finding for finding in report.denials if finding.kind is Kind.EXPECTED]
    log = "\n".join(wording.line(line.expandtabs()) for line in result.log.decode(errors="replace").splitlines())
    return element(
        "details",
        heading,
        (element("p", wording.line(words)) for words in (report.reason, report.remedy, *report.notes) if words),
        _findings(debt),
        _folded(wording.count(len(expected), "expected denial"), _findings(expected)) if expected else "",
        _folded("The end of its output", element("pre", log)) if log else "",
        element("p", " · ".join(filter(None, facts)), class_="aside"),
        class_="recipe",
        data_state=state(result),
        data_debts=" ".join(str(ranks[debt]) for debt in debts_of(result) if debt in ranks),
        data_irreducible=int(is_irreducible(result)),
    )


def _folded(title: str, content: str) -> Markup:
    return element("details", element("summary", title), content, class_="folded")


def _findings(findings: list[Finding]) -> str:
    if not findings:
        return ""
    rows = (
        element(
            "tr",
            element("td", finding.kind, class_=finding.kind),
            element("td", show(finding.provider)),
            element("td", wording.action(finding), " ", element("code", wording.subject(finding))),
            element("td", wording.line(finding.why), class_="aside"),
        )
        for finding in findings[:_FINDINGS]
    )
    rest = len(findings) - _FINDINGS
    caption = element("caption", f"and {rest:,} more, which --format json lists") if rest > 0 else ""
    return element("table", caption, element("tbody", rows))
