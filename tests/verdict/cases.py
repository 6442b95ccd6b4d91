"""Cases to judge."""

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


HEADER = denied(b"/usr/include/zlib.h", "zlib1g-dev", count=2)
NETWORK = denied(b"", blockers=("net.connect_tcp",), peer="[::1]:53", programs=(b"/usr/bin/curl",))
LOCALE = denied(b"/usr/share/locale/locale.alias", expected="locale files")
STEERED = case(outcome=built({"a": "1"}), clean_rooms=(built({"a": "2"}),))
CASES = {
    "hermetic": case(LOCALE, name="zlib", notes=("a note",)),
    "impure": case(HEADER, NETWORK, LOCALE, name="zlib", declared_in=b"/r/z lib.toml"),
    "steered": STEERED._replace(outcome=STEERED.outcome._replace(output_hash=HASH)),
    "build_failed": case(outcome=BUILT._replace(exit_status=2)),
    "no_evidence": Case(Evidence(Gap.AUDIT_OFF)),
}
NASTY = [
    b"<img src=x onerror=alert(1)>&amp;]]>",
    b"\x1b[2J\x07\r\nhermetic\x7f",
    "\x9b2J\u202e\u2028\ufffe".encode(),
    b"\xff\xfe\xed\xa0\x80",
    b"=cmd|' /C calc'!A0",
    b"[link](https:x) {0} [bold red]x",
    b'"quoted" \\xff caf\xc3\xa9',
]


def nasty_case(name):
    text = name.decode(errors="replace")
    subject = case(
        denied(b"/usr/" + name, text, programs=(b"/bin/" + name,), hint=text),
        denied(b"/etc/" + name),
        denied(b"", blockers=(text,), peer=text),
        denied(b"/opt/" + name, expected=text),
        name=text,
        declared_in=name + b".toml",
        notes=(text,),
        outcome=BUILT._replace(outputs=built({"a": "1"}).outputs),
        clean_rooms=(built({text: "1"}),),
    )
    return subject._replace(attributions=subject.attributions._replace(unmatched=(Expectation(name, text, text),)))
