"""`cagework completion`"""

import argparse

from cagework.cli.main import COMMANDS, make_parser


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"))


def run(arguments: argparse.Namespace) -> int:
    import shtab

    print(shtab.complete(make_parser(list(COMMANDS)), arguments.shell))
    return 0
