"""`cagework survey`"""

import argparse
import os

from cagework.cli.build_options import add_build_options, build_keywords
from cagework.cli.outcomes import describe, outcome_fields
from cagework.cli.output import add_format_option, print_json
from cagework.client import Client
from cagework.discovery import Survey
from cagework_core.errors import CageworkError
from cagework_core.paths import parent
from cagework_core.policy_text import quote_path
from verdict_svc.api import json_names

_MOST_PATHS = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser)
    add_format_option(parser, ("human", "json"))


def run(arguments: argparse.Namespace) -> int:
    with Client() as client:
        survey = client.survey(**build_keywords(arguments))
    if arguments.format == "json":
        print_json(_fields(survey))
    else:
        print(*_lines(survey), sep="\n")
    if gap := survey.outcome.survey_gap:
        raise CageworkError(f"the survey is incomplete: {gap}")
    return survey.outcome.exit_status


def _fields(survey: Survey) -> dict[str, object]:
    return {
        "declare": survey.declare,
        "unused": survey.unused,
        **json_names("irreducible", survey.irreducible),
        "complete": not survey.outcome.survey_gap,
    } | outcome_fields(survey.outcome)


def _lines(survey: Survey) -> list[str]:
    lines = describe("survey", survey.outcome)
    unowned = [quote_path(path) for path in survey.irreducible[:_MOST_PATHS]]
    if len(survey.irreducible) > _MOST_PATHS:
        rest = survey.irreducible[_MOST_PATHS:]
        place = quote_path(os.path.commonpath(list(map(parent, rest))))
        unowned.append(f"and {len(rest):,} more in {place}, which --format json lists")
    sections = {
        "Declare:": survey.declare,
        "Declared, and not used:": survey.unused,
        "Used, with no provider:": unowned,
    }
    for title, items in sections.items():
        lines += ["", title, *(f"  {item}" for item in items)] if items else []
    if not survey.outcome.started:
        return lines
    if not survey.declare:
        lines += ["", "It opened nothing more that could be declared."]
    if survey.outcome.exit_status:
        lines += ["", "The build stopped early, so it may need more, and may use what is listed as unused."]
    return [*lines, "", "A survey proves nothing. `cagework check` does."]
