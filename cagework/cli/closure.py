"""`cagework closure`: the files that programs load, as policy lines."""

import argparse
import os
import sys

from cagework_core.errors import BadInput
from policy_svc import api


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--root", metavar="DIR", type=os.fsencode, default=b"/", help="the root file system (default: /)"
    )
    parser.add_argument("--why", action="store_true", help="add comments: why each file, and where each symlink leads")
    parser.add_argument(
        "programs", metavar="PROGRAM", type=os.fsencode, nargs="+", help="a path in the root, or a name"
    )


def run(arguments: argparse.Namespace) -> int:
    lines, problems = api.closure_listing(arguments.root, arguments.programs, arguments.why)
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
    sys.stdout.flush()
    for problem in problems[:-1]:
        print(f"cagework: {problem}", file=sys.stderr)
    if problems:
        raise BadInput(problems[-1])
    return 0
