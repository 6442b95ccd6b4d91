"""`cagework check`"""

import argparse
import sys

from cagework.cli.build_options import add_build_options, build_of
from cagework.cli.output import EXIT_STATUS, add_format_option, use_color
from cagework.client import Client


def configure(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser)
    add_format_option(parser)
    parser.add_argument("--confirm", action="store_true", help="build in the clean room too, and compare /out")
    parser.add_argument("--evidence", metavar="FILE", help="save what was observed, for `cagework classify`")


def run(arguments: argparse.Namespace) -> int:
    with Client() as client:
        report = client.check_build(build_of(arguments), confirm=arguments.confirm, evidence=arguments.evidence)
        sys.stdout.write(client.render(report, arguments.format, color=use_color()))
    return EXIT_STATUS[report.verdict]
