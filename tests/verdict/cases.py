"""Cases with complete evidence, for tests to spoil."""

from cagework_core.values.derivation import Attribution, Attributions
from cagework_core.values.evidence import Denial, Evidence, Gap, Outcome, Output
from cagework_core.values.policy import Expectation
from cagework_core.values.report import Case, RenderRequest
from verdict_svc import api

HASH = "b3:" + "ab" * 32
BUILT = Outcome(started=True, output_hash=HASH)
READ, RUN = ("fs.read_file",), ("fs.execute", "fs.read_file")
CC1 = b"/usr/lib/gcc/x86_64-linux-gnu/12/cc1"


def denied(path, provider="", blockers=READ, count=1, programs=(CC1,), peer="", expected=None, hint=""):
    expectation = None if expected is None else Expectation(path, expected, "test.policy:1")
    return Denial(path, blockers, count, programs, peer), Attribution(provider, expectation, hint)


def case(*entries, outcome=BUILT, **fields):
    denials = tuple(denial for denial, _ in entries)
    records = 1 + sum(denial.count for denial in denials)
    evidence = Evidence(Gap.NONE, "", True, records, records, denials)
    attributions = Attributions(tuple(attribution for _, attribution in entries))
    return Case(evidence, outcome, attributions, **{"policy_digest": "sha256:" + "cd" * 32} | fields)


def built(files, **fields):
    outputs = tuple(Output(name.encode(), content.encode()) for name, content in sorted(files.items()))
    return Outcome(**{"started": True, "output_hash": f"b3:{outputs!r}", "outputs": outputs} | fields)


def rendered(subject, name, color=False):
    return api.render(RenderRequest(api.judge(subject), name, color)).text
