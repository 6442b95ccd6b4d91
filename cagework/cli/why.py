"""`cagework why PATH BUILD`: the rule and the dependency that grant a path, or who provides it. It needs no service."""

import argparse
import os
from collections.abc import Iterator

from cagework.cli.build_options import add_build_options, build_of
from cagework_core.policy_text import quote_path
from cagework_core.text import show
from policy_svc import api


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="an absolute path, as the build sees it")
    add_build_options(parser)


def run(arguments: argparse.Namespace) -> int:
    path = os.fsencode(arguments.path)
    found = api.explain(build_of(arguments), path)
    state = "absent" if found.absent else "granted" if found.rules else "denied"
    print(f"{show(path)}: {state}")
    for label, text in _facts(found):
        print(f"  {label:<11} {text}")
    return 0


def _facts(found: api.Explanation) -> Iterator[tuple[str, str]]:
    if found.links:
        yield "leads to", show(found.real)
        yield "through", ", ".join(map(show, found.links))
    if found.absent:
        yield "because", found.absent
    for rule in found.rules:
        yield "rule", f"{rule.access.name.lower()} {quote_path(rule.paths[0])}"
        yield "cause", ": ".join(filter(None, (rule.origin, rule.why)))
    if len(found.chain) > 2:
        yield "chain", " -> ".join(map(show, reversed(found.chain)))
    if not (attribution := found.attribution):
        return
    if entry := attribution.expectation:
        yield "expected", ": ".join(filter(None, (entry.origin, entry.why)))
    if attribution.provider:
        yield "provider", attribution.provider
    elif attribution.hint and not found.absent:
        yield "provider", f"none: {attribution.hint}"
