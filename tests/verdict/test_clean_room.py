import pytest

from cagework_core.values.evidence import Outcome
from cagework_core.values.report import Verdict
from tests.verdict.cases import built, case, denied
from verdict_svc.api import judge, same_result

A, B = built({"lib": "1", "config.h": "yes"}), built({"lib": "1", "config.h": "no"})
UNMADE = Outcome(started=False, failure="no overlay")


def confirm(check, *rooms, entries=()):
    report = judge(case(*entries, outcome=check, clean_rooms=rooms))
    return report.verdict, report.confirmed, report.reproducible, report.differing


def test_not_asked():
    assert confirm(A) == (Verdict.HERMETIC, None, None, ())


def test_the_same_output_confirms():
    assert same_result(A, A)
    assert confirm(A, A) == (Verdict.HERMETIC, True, None, ())


def test_a_difference_is_impure():
    assert not same_result(A, B)
    assert confirm(A, B, B) == (Verdict.IMPURE, False, True, (b"config.h",))
    assert confirm(A, B) == (Verdict.IMPURE, False, None, (b"config.h",))


def test_files_that_only_one_has_differ():
    room = built({"lib": "1", "other": "2"})
    assert confirm(A, room, room)[3] == (b"config.h", b"other")


def test_hashes_decide_when_no_output_is_listed():
    assert confirm(A._replace(outputs=()), B._replace(outputs=()))[0] is Verdict.IMPURE


def test_a_timestamp_is_not_impurity():
    check, *rooms = (built({"lib": "1", "stamp": time}) for time in "123")
    assert confirm(check, *rooms) == (Verdict.HERMETIC, False, False, (b"stamp",))
    assert "not reproducible" in judge(case(outcome=check, clean_rooms=tuple(rooms))).reason


def test_random_names_are_not_impurity():
    assert confirm(*(built({name: "1"}) for name in "abc"))[:3] == (Verdict.HERMETIC, False, False)


def test_a_second_room_that_matches_the_check_does_not_confirm():
    assert confirm(A, B, A) == (Verdict.HERMETIC, False, False, (b"config.h",))


def test_a_timestamp_does_not_hide_a_steered_file():
    check = built({"config.h": "yes", "stamp": "1"})
    rooms = [built({"config.h": "no", "stamp": time}) for time in "23"]
    assert confirm(check, *rooms) == (Verdict.IMPURE, False, False, (b"config.h",))


@pytest.mark.parametrize(
    "room", [A._replace(exit_status=1), A._replace(timed_out=True), Outcome(started=False, exit_status=127)]
)
def test_another_ending_is_a_difference(room):
    assert not same_result(A, room)
    assert confirm(A, room, room)[:3] == (Verdict.IMPURE, False, True)


def test_a_build_that_fails_only_beside_undeclared_files_is_impure():
    assert confirm(A._replace(exit_status=1), A, A)[0] is Verdict.IMPURE


def test_a_build_that_fails_at_random_is_not_reproducible():
    assert confirm(A, B._replace(exit_status=1), A)[:3] == (Verdict.HERMETIC, False, False)


def test_a_check_that_timed_out_stays_failed():
    assert confirm(B._replace(timed_out=True), A, A)[:2] == (Verdict.BUILD_FAILED, False)


@pytest.mark.parametrize("rooms", [(UNMADE,), (B, UNMADE), (Outcome(started=True),)])
def test_a_room_that_could_not_be_made_confirms_nothing(rooms):
    assert confirm(A, *rooms)[:2] == (Verdict.NO_EVIDENCE, False)
    assert confirm(A, *rooms, entries=[denied(b"/etc/motd")])[:2] == (Verdict.IMPURE, False)


def test_a_clean_room_does_not_excuse_debt():
    assert confirm(A, A, entries=[denied(b"/etc/motd")])[:2] == (Verdict.IMPURE, True)
