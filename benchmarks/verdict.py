"""Judging and rendering: quick for a small case, and linear in the number of denials."""

import functools
from collections.abc import Iterator

from benchmarks.measure import Figure, compare, timed
from cagework_core.values.report import FORMATS, Case
from tests.verdict.cases import case, denied, rendered

FEW, MANY = 5_000, 50_000


def with_denials(number: int) -> Case:
    """A third each is declarable, irreducible and expected."""
    kinds = ({"provider": "lib%d-dev"}, {"hint": "no package owns it (%d)"}, {"expected": "locale files (%d)"})
    return case(
        *(
            denied(
                b"/usr/share/%d/%d.h" % (n % 200, n), **{key: text % (n % 200) for key, text in kinds[n % 3].items()}
            )
            for n in range(number)
        )
    )


def run() -> Iterator[Figure]:
    small = functools.partial(rendered, with_denials(20), "human")
    yield Figure("Judge and render 20 denials", [timed(small) for _ in range(200)], at_most=1e-3)
    few, many = with_denials(FEW), with_denials(MANY)
    for name in FORMATS:
        yield compare(
            f"Judge {MANY:,} denials and render as {name}",
            functools.partial(rendered, many, name),
            f"{FEW:,} denials",
            functools.partial(rendered, few, name),
            rounds=5,
            at_most=1.5 * MANY / FEW,
        )
