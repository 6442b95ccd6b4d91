import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cagework_core.values.derivation import Attributions
from cagework_core.values.evidence import Gap, Outcome
from cagework_core.values.policy import Network
from cagework_core.values.report import Kind, Verdict
from tests.verdict.cases import BUILT, HASH, HEADER, LOCALE, RUN, case, denied
from verdict_svc.api import judge

MOTD = denied(b"/etc/motd")
FAILED = BUILT._replace(exit_status=2)
TIMED_OUT = BUILT._replace(timed_out=True)
GAPS = [gap for gap in Gap if gap is not Gap.NONE]


def spoiled(subject, **fields):
    return subject._replace(evidence=subject.evidence._replace(**fields))


@pytest.mark.parametrize(
    ("subject", "verdict"),
    [
        (case(), Verdict.HERMETIC),
        (case(LOCALE), Verdict.HERMETIC),
        (case(HEADER), Verdict.IMPURE),
        (case(MOTD, LOCALE), Verdict.IMPURE),
        (case(HEADER, outcome=FAILED), Verdict.IMPURE),
        (case(HEADER, outcome=TIMED_OUT), Verdict.IMPURE),
        (case(LOCALE, outcome=FAILED), Verdict.BUILD_FAILED),
        (case(outcome=TIMED_OUT), Verdict.BUILD_FAILED),
        (case(outcome=None), Verdict.NO_EVIDENCE),
        (case(network=Network.HOST), Verdict.NO_EVIDENCE),
        (spoiled(case(HEADER, outcome=FAILED), gap=Gap.NO_COUNT), Verdict.NO_EVIDENCE),
    ],
)
def test_the_first_verdict_that_applies(subject, verdict):
    assert judge(subject).verdict is verdict


def test_the_three_classes():
    report = judge(case(LOCALE, MOTD, HEADER))
    assert [finding.kind for finding in report.denials] == [Kind.DECLARABLE, Kind.IRREDUCIBLE, Kind.EXPECTED]
    assert report.declare == ("zlib1g-dev",)
    assert (report.kernel_denials, report.records, report.output_hash) == (5, 5, HASH)


def test_each_gap_has_its_own_reason_and_remedy():
    reports = [judge(spoiled(case(HEADER), gap=gap)) for gap in GAPS]
    reports.append(judge(case(outcome=Outcome(started=False, exit_status=127))))
    assert {(report.verdict, report.denials, report.declare) for report in reports} == {(Verdict.NO_EVIDENCE, (), ())}
    assert len({report.reason for report in reports}) == len({report.remedy for report in reports}) == len(reports)


@pytest.mark.parametrize(
    ("gap", "words"),
    [
        (Gap.NO_READER, ["sudo cagework setup", "sudo cagework up --only reader --dir /run/cagework-reader", "group"]),
        (Gap.OLD_KERNEL, ["6.15", "cagework cleanroom"]),
        (Gap.AUDIT_OFF, ["sudo cagework setup"]),
    ],
)
def test_a_remedy_gives_the_command(gap, words):
    report = judge(spoiled(case(outcome=None), gap=gap, detail="particulars"))
    assert all(word in report.remedy for word in words)
    assert "particulars" in report.reason
    assert report.exit_status is None


@pytest.mark.parametrize(
    "fields",
    [
        {"canary_seen": False},
        {"kernel_denials": None},
        {"kernel_denials": 3},
        {"kernel_denials": 1},
        {"kernel_denials": 3, "records": 3},
        {"kernel_denials": 0, "records": 0, "denials": ()},
        {"denials": ()},
        {"denials": (LOCALE[0]._replace(count=0),), "kernel_denials": 1, "records": 1},
    ],
)
def test_a_reader_that_claims_completeness_is_not_believed(fields):
    assert judge(case(LOCALE)).verdict is Verdict.HERMETIC
    assert judge(spoiled(case(LOCALE), **fields)).verdict is Verdict.NO_EVIDENCE


@pytest.mark.parametrize("entries", [(), (LOCALE[1],), (LOCALE[1],) * 3])
def test_attributions_of_other_denials_excuse_nothing(entries):
    report = judge(case(LOCALE, LOCALE)._replace(attributions=Attributions(entries)))
    assert [finding.kind for finding in report.denials] == [Kind.IRREDUCIBLE] * 2


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([LOCALE, LOCALE, HEADER, MOTD]), max_size=3),
    st.sampled_from([BUILT, BUILT, FAILED, TIMED_OUT, None, Outcome(started=False)]),
    st.fixed_dictionaries(
        {},
        optional={
            "gap": st.sampled_from(Gap),
            "canary_seen": st.booleans(),
            "kernel_denials": st.none() | st.integers(0, 4),
            "records": st.integers(0, 4),
        },
    ),
)
def test_hermetic_exactly_when_nothing_is_amiss(entries, outcome, fields):
    whole = case(*entries, outcome=outcome)
    subject = spoiled(whole, **fields)
    sound = subject == whole and outcome == BUILT and set(entries) <= {LOCALE}
    assert (judge(subject).verdict is Verdict.HERMETIC) == sound


def test_a_denied_command_names_its_provider():
    refused = Outcome(started=False, failure="make: Permission denied", exit_status=126)
    report = judge(case(denied(b"/usr/bin/make", "make", RUN), outcome=refused))
    assert (report.verdict, report.denials, report.exit_status) == (Verdict.NO_EVIDENCE, (), None)
    assert report.reason == "the command never started: make: Permission denied"
    assert report.remedy.startswith("The cage denied it /usr/bin/make. Declare make.")
    assert "/opt/x, which nothing" in judge(case(denied(b"/opt/x", "", RUN), outcome=refused)).remedy


def test_loopback_and_the_cages_notes_are_reported():
    assert judge(case()).notes == ()
    notes = judge(case(outcome=BUILT._replace(notes=("a FIFO",)), notes=("a rule",), network=Network.LOOPBACK)).notes
    assert notes[:2] == ("a rule", "a FIFO")
    assert "not recorded" in notes[2]


def test_headers_and_libraries_rank_before_probes():
    first_sight = [
        denied(
            b"/usr/lib/llvm-14/lib/LLVMgold.so", "llvm-14-linker-tools", programs=(b"/usr/bin/x86_64-linux-gnu-ar",)
        ),
        denied(b"/usr/share/gettext/its/glade.its", "gettext"),
        denied(b"/usr/share/misc/magic", "libmagic-mgc"),
        denied(b"/usr/bin/mt-gnu", "cpio", RUN),
        denied(b"/usr/lib/x86_64-linux-gnu/libtinfo.so.6.4", "libtinfo6"),
        denied(b"/usr/lib/x86_64-linux-gnu/libz.a", "zlib1g-dev"),
        denied(b"/usr/include/readline/readline.h", "libreadline-dev"),
    ]
    assert judge(case(*first_sight)).declare == (
        *("libreadline-dev", "zlib1g-dev", "libtinfo6", "cpio", "libmagic-mgc"),
        *("llvm-14-linker-tools", "gettext"),
    )


def test_a_failed_build_blames_the_last_program_first():
    programs = [denied(b"/usr/bin/gawk", "gawk", RUN), denied(b"/usr/bin/bison", "bison", RUN)]
    assert judge(case(*programs)).declare == ("gawk", "bison")
    assert judge(case(*programs, outcome=FAILED)).declare == ("bison", "gawk")
