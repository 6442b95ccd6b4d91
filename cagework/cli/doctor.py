"""`cagework doctor`"""

import argparse
from typing import TYPE_CHECKING

from cagework.cli.output import add_format_option, print_json, use_color
from cagework_core.text import show

if TYPE_CHECKING:
    from cagework.host.doctor import Examination

_COLORS = {"ok": 32, "warn": 33, "fail": 31, "skip": 2}
_FAILED = 4


def configure(parser: argparse.ArgumentParser) -> None:
    add_format_option(parser, ("human", "json"))


def run(arguments: argparse.Namespace) -> int:
    from cagework.host.doctor import examine

    found = examine()
    if arguments.format == "json":
        services = {
            name: counters._asdict() | {"socket": socket, "counters": dict(counters.counters)}
            for name, socket, counters in found.running
        }
        print_json({"passed": found.passed, "trials": [each._asdict() for each in found.results], "services": services})
    else:
        _print(found)
    return 0 if found.passed else _FAILED


def _print(found: Examination) -> None:
    width = max(len(result.name) for result in found.results)
    for name, state, text, mend in found.results:
        label = f"\x1b[{_COLORS[state]}m{state:4}\x1b[0m" if use_color() else f"{state:4}"
        print(f"{label}  {name:{width}}  {text}")
        for line in mend:
            print(f"{'':{width + 10}}{line}")
    for name, socket, (counters, _, uptime) in found.running:
        print(f"\n{name} service at {show(socket)}, up {uptime:,.0f} s")
        for counter, value in counters:
            print(f"  {show(counter):32}{value:>14,}")
