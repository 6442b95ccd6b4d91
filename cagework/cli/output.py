"""What the commands that report have in common."""

import argparse
import os
import sys
from collections.abc import Sequence

from cagework_core.values.report import FORMATS, Verdict

EXIT_STATUS = {Verdict.HERMETIC: 0, Verdict.IMPURE: 1, Verdict.BUILD_FAILED: 3, Verdict.NO_EVIDENCE: 4}


def add_format_option(parser: argparse.ArgumentParser, formats: Sequence[str] = FORMATS) -> None:
    parser.add_argument("--format", choices=formats, default="human", help="the report's form (default: human)")


def use_color() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def print_json(fields: dict[str, object]) -> None:
    import json

    print(json.dumps({"schema": 1} | fields, indent=2))
