"""`cagework policy BUILD`: prints the derived policy. It needs no service."""

import argparse
import sys

from cage_svc.api import validate
from cagework.cli.build_options import add_build_options, build_of
from policy_svc import api


def configure(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser)


def run(arguments: argparse.Namespace) -> int:
    text, notes = api.policy_text(build_of(arguments), validate)
    for note in notes:
        print("cagework:", note, file=sys.stderr)
    sys.stdout.buffer.write(text.encode())  # A policy is UTF-8, whatever the locale.
    return 0
