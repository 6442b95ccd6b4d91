import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cagework_core.policy_text import quote_pattern
from cagework_core.values.derivation import AttributeRequest
from cagework_core.values.evidence import Denial
from policy_svc import api
from policy_svc.expectations import shipped_expectations
from tests.policy.roots import attribute, build, debian, make, settle


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    links = ("usr/bin/gcc -> gcc-12", "usr/lib/plugins/a.so -> /opt/llvm/gold.so", "usr/lib/loop -> loop")
    return make(debian(tmp_path_factory.mktemp("root")), "usr/bin/gcc-12", "opt/llvm/gold.so", *links)


@pytest.mark.parametrize(
    ("pattern", "covered", "not_covered"),
    [
        ("/usr/bin/gcc", "/usr/bin/gcc-12", "/usr/bin/gcc-13"),
        ("/bin/gcc", "/usr/bin/gcc-12", "/usr/bin/g++"),
        ("/bin/g?c-1[23]", "/usr/bin/gcc-13", "/usr/bin/gcc-14"),
        ("/lib/plugins/*", "/opt/llvm/gold.so", "/opt/llvm/other.so"),
        ("/*/plugins/*.so", "/opt/llvm/gold.so", "/usr/lib/plugins/a.a"),
        ("/usr/lib/*.so", "/usr/lib/a.so", "/usr/lib/deep/a.so"),
        ("/usr/**/*.so", "/usr/lib/deep/a.so", "/opt/a.so"),
        ("/usr/share/*", "/usr/share/deep/er", "/usr/share"),
        ("/usr/share/", "/usr/share", "/usr/share/file"),
        ("/usr/lib/l*/x", "/usr/lib/later/x", "/usr/lib/x"),
        ("/" + "*a" * 40 + "b", "/" + "a" * 200 + "b", "/" + "a" * 200),
        ("/**/a" * 30 + "/b", "/a" * 60 + "/b", "/a" * 60),
        ("127.0.0.1:53", "127.0.0.1:53", "127.0.0.1:530"),
        ("*:53", "[::1]:53", "/etc/a:53"),
        ("[::1]:*", "[::1]:80", "1:80"),
        ("[[]::1]:80", "[::1]:80", "[::2]:80"),
        ("@bus*", "@bus/1", "@other"),
    ],
)
def test_what_a_pattern_covers(root, pattern, covered, not_covered):
    request = build(root, policy=f"# expect {pattern}")
    assert attribute(request, covered).expectation.pattern == pattern.encode()
    assert attribute(request, not_covered).expectation is None


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.text('ab*?[]!-^\\" \né', min_size=1, max_size=6))
def test_the_line_that_a_report_offers_covers_its_path_alone(root, name):
    request = build(root, policy=f"expect {quote_pattern(os.fsencode(f'/opt/{name}'))}")
    assert attribute(request, f"/opt/{name}").expectation
    assert not attribute(request, f"/opt/{name}/below").expectation
    assert not attribute(request, "/opt/c").expectation


def test_only_expectations_that_cover_nothing_are_unmatched(root):
    request = build(root, policy="expect /a/b\nexpect /a/*\nexpect /c\nexpect /etc/ld.so.preload")
    found = api.attribute(AttributeRequest(request, (Denial(b"/a/b", ("fs.write_file",)),)))
    assert found.entries[0].expectation.origin == "test.policy:1"
    assert [entry.pattern for entry in found.unmatched] == [b"/c"]


def test_each_shipped_expectation_has_its_reason():
    assert all(entry.shipped and entry.why.endswith(".") for entry in shipped_expectations())


def test_shipped_expectations_follow_the_roots_symlinks_as_they_change(tmp_path):
    root = make(debian(tmp_path), "usr/share/zoneinfo/Lima", "usr/share/zoneinfo/Quito")
    make(root, "etc/localtime -> /usr/share/zoneinfo/Lima")
    settle()
    assert attribute(build(root), "/usr/share/zoneinfo/Lima").expectation.shipped
    assert not attribute(build(root), "/usr/share/zoneinfo/Quito").expectation
    (root / "etc/localtime").unlink()
    make(root, "etc/localtime -> /usr/share/zoneinfo/Quito")
    assert not attribute(build(root), "/usr/share/zoneinfo/Lima").expectation


def test_shipped_expectations_do_not_excuse_a_write(root):
    assert attribute(build(root), "/etc/ld.so.preload").expectation
    assert not attribute(build(root), "/etc/ld.so.preload", "fs.write_file").expectation


@pytest.mark.parametrize("path", ["/usr/bin/gcc-12", "/usr/include/zlib.h", "/usr/lib/libz.so.1", "/etc/motd"])
def test_shipped_expectations_leave_real_inputs_as_debt(root, path):
    assert not attribute(build(root), path).expectation


@pytest.mark.parametrize(
    ("path", "programs", "expected"),
    [
        (b"/usr/lib/libz.so.1", (b"/usr/sbin/ldconfig",), True),
        (b"/usr/lib/libz.so.1", (b"/usr/sbin/ldconfig", b"/usr/bin/ld"), False),
        (b"/usr/lib/libz.so.1", (b"/src/ldconfig",), False),
        (b"/usr/lib/libz.so.1", (b"/usr/bin/ps",), False),
        (b"/usr/lib/libz.so.1", (), False),
        (b"/usr/include/zlib.h", (b"/usr/sbin/ldconfig",), False),
    ],
)
def test_a_programs_probe_is_expected_of_that_program_alone(root, path, programs, expected):
    found = api.attribute(AttributeRequest(build(root), (Denial(path, ("fs.read_file",), 1, programs),)))
    assert bool(found.entries[0].expectation) == expected


def test_a_probe_for_a_program_does_not_excuse_another_that_it_links_to(tmp_path):
    root = make(
        debian(tmp_path), "usr/bin/busybox", "usr/bin/mt -> busybox", "usr/bin/c99-gcc", "usr/bin/c99 -> c99-gcc"
    )
    assert attribute(build(root), "/usr/bin/c99-gcc").expectation
    assert not attribute(build(root), "/usr/bin/busybox").expectation


def test_a_printed_policy_excuses_no_more_when_it_is_read_back(tmp_path):
    root = make(debian(tmp_path), "usr/bin/busybox", "usr/bin/mt -> busybox")
    again = build(root, policy=api.policy_text(build(root))[0])
    assert attribute(again, "/etc/ld.so.preload").expectation
    assert not attribute(again, "/etc/ld.so.preload", "fs.write_file").expectation
    assert not attribute(again, "/usr/bin/busybox").expectation
    own = build(root, policy="expect /etc/ld.so.preload")
    assert attribute(own, "/etc/ld.so.preload", "fs.write_file").expectation
