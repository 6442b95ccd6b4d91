"""`cagework cleanroom`"""

import argparse

from cagework.cli.build_options import add_build_options, build_keywords
from cagework.cli.outcomes import describe, outcome_fields
from cagework.cli.output import add_format_option, print_json
from cagework.client import Client


def configure(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser)
    add_format_option(parser, ("human", "json"))


def run(arguments: argparse.Namespace) -> int:
    with Client() as client:
        outcome = client.cleanroom(**build_keywords(arguments))
    if arguments.format == "json":
        print_json(outcome_fields(outcome))
    else:
        print(*describe("clean room", outcome), sep="\n")
    return outcome.exit_status
