"""`python -m benchmarks [NAME...]` runs the benchmarks and prints a Markdown table."""

import importlib
import pkgutil
import statistics
import sys
from collections.abc import Sequence

import benchmarks
from benchmarks.measure import Figure


def amount(value: float, unit: str) -> str:
    if unit == "s":
        scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if value >= pair[0]), (1e-9, "ns"))
        value /= scale
    return f"{value:,.0f} {unit}".strip() if value >= 100 else f"{value:.3g} {unit}".strip()


def row(figure: Figure) -> str:
    def median(samples: Sequence[float]) -> str:
        return amount(statistics.median(samples), figure.unit)

    unit = "" if figure.peer else figure.unit
    low, high = (amount(bound, unit) for bound in figure.spread)
    spread = f"({low} to {high})" if low != high else ""
    bounds = (("≤", figure.at_most), ("≥", figure.at_least))
    target = " ".join(f"{sign} {amount(bound, unit)}" for sign, bound in bounds if bound is not None)
    cells = [
        figure.name,
        median(figure.ours),
        f"{figure.peer_name}: {median(figure.peer)}" if figure.peer else "",
        f"{amount(figure.value, '')} {spread}".strip() if figure.peer else spread,
        f"{target} **missed**" if figure.missed else target,
    ]
    return f"| {' | '.join(cells)} |"


def main(names: list[str]) -> None:
    for name in names or [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]:
        if run := getattr(importlib.import_module(f"benchmarks.{name}"), "run", None):
            print(f"\n### {name}\n\n| What | cagework | Peer | Ratio (spread) | Target |\n|---|---|---|---|---|")
            for figure in run():
                print(row(figure), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
