"""`cagework classify FILE BUILD`: judges saved evidence again. It needs no service."""

import argparse
import sys

from cagework.cli.build_options import add_build_options, build_of
from cagework.cli.output import EXIT_STATUS, add_format_option, use_color
from cagework_core.values.derivation import AttributeRequest, DeriveRequest
from cagework_core.values.report import RenderRequest
from policy_svc import api as policy
from verdict_svc import api as verdict


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="an --evidence file or a hammerd line; - is standard input")
    add_build_options(parser)
    add_format_option(parser)


def run(arguments: argparse.Namespace) -> int:
    saved = verdict.load_evidence(arguments.file)
    # Neither enters the policy, and by now the sources may be gone and the output full.
    build = build_of(arguments)._replace(src=b"/", out=b"")
    job = policy.derive(DeriveRequest(build))
    attributions = policy.attribute(AttributeRequest(build, saved.case.evidence.denials))
    report = verdict.judge_saved(saved, job, attributions)
    sys.stdout.write(verdict.render(RenderRequest(report, arguments.format, use_color())).text)
    return EXIT_STATUS[report.verdict]
