import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cagework_core.errors import BadInput
from cagework_core.policy_text import quote_path
from cagework_core.values.build import Document
from cagework_core.values.policy import Access, Expectation, Grant, Limit, Network, Source
from policy_svc import api, language

CLEAN = b"""\
profile build
# The tool.
ro /usr/bin/make
rw /opt/a dir
list /usr/include

# expect /usr/bin/gcc
expect 127.0.0.1:53
syscall allow ioctl if arg1 == TIOCGWINSZ
network loopback
limit nofile 64
needs landlock tcp
"""
QUICK = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def parse(content):
    return vars(language.parse(Document(content, "p")))


def test_every_verb():
    assert parse(CLEAN) == {
        "profile": (b"build", "p:1"),
        "grants": [
            Grant(Access.RO, (b"/usr/bin/make",), "The tool.", "p:3"),
            Grant(Access.RW, (b"/opt/a dir",), "The tool.", "p:4"),
            Grant(Access.LIST, (b"/usr/include",), "The tool.", "p:5"),
        ],
        "expectations": [Expectation(b"/usr/bin/gcc", "", "p:7"), Expectation(b"127.0.0.1:53", "", "p:8")],
        "syscalls": [Source("allow ioctl if arg1 == TIOCGWINSZ", "p:9")],
        "network": (Network.LOOPBACK, "p:10"),
        "limits": [Limit("nofile", 64)],
        "needs": ["landlock", "tcp"],
    }


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"ro /", b"\xef\xbb\xbfro /"),
        CLEAN.replace(b" /", b"\t \t/"),
        CLEAN.replace(b"\n", b" \t\n  "),
        CLEAN.replace(b"ro ", b"RO ").replace(b"expect", b"Expect").replace(b"nofile", b"NOFILE"),
        CLEAN.replace(b"# expect", b"#expect").replace(b"loopback", b"Loopback  # for the tests"),
        CLEAN.rstrip(),
    ],
)
def test_a_policy_as_people_save_it_reads_like_a_clean_one(saved):
    assert parse(saved) == parse(CLEAN)


@pytest.mark.parametrize(
    "prose", ["# expect trouble here", "# expect", "# expected: /a", "# expect 3 runs", "## expect /a"]
)
def test_prose_is_a_comment(prose):
    assert parse(prose.encode())["expectations"] == []


def test_a_reason_spans_its_comment_lines_and_ends_at_the_next_comment_or_blank():
    grants = parse(b"# far\n\n# one\n# two\nro /a\n# three\nro /b\n\nro /c")["grants"]
    assert [grant.why for grant in grants] == ["one two", "three", ""]


def test_a_limit_takes_a_unit():
    assert parse(b"limit as 2G")["limits"] == [Limit("as", 2 << 30)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"wr /a", 'unknown verb "wr". Did you mean "rw"?'),
        (b"/usr/bin", 'Start the line with "ro"'),
        (b"ro", "needs a path"),
        (b"ro usr", '"usr" is not an absolute path'),
        (b'ro "/a', "closing quote"),
        (b'ro "/a" b', "closing quote"),
        (b'ro "/a\\q"', "unknown escape"),
        (b'ro "/a\\x00"', "NUL"),
        ("ro /a".encode("utf-16"), "UTF-16"),
        (b"ro /" + b"a" * 5000, "limit of 4095"),
        (b"expect gcc", "absolute path, or a peer"),
        (b"network all", "none, loopback, host"),
        (b"network host", "contradicts p:1"),
        (b"limit nofiles 1", 'Did you mean "nofile"?'),
        (b"limit nofile -1", "whole number"),
        (b"limit as 99999999999999G", "below 2^63"),
        (b"\x1b[2J /a", "\\x1b[2J"),
    ],
)
def test_a_fault_is_named_with_its_line(line, cause):
    with pytest.raises(BadInput, match=r"^p:2: ") as caught:
        parse(b"network none\n" + line)
    assert cause in str(caught.value)


def test_too_many_rules_are_refused_before_any_is_parsed():
    with pytest.raises(BadInput, match="limit of 1,000,000 rules"):
        parse(b"nonsense\n" * (language.MAX_RULES + 1))


@QUICK
@given(
    st.binary(max_size=20).map(lambda tail: b"/" + tail.replace(b"\0", b""))
    | st.text('/ "\\\n#é\xa0').map(lambda tail: f"/{tail}".encode())
)
def test_every_path_prints_and_reads_back(path):
    assert parse(f"ro {quote_path(path)}\n".encode())["grants"][0].paths == (path,)


WORDS = [*CLEAN.split(), b" ", b"\n", b"\r", b'"', b"\\", b"\\x", b"#", b"\xff", b"[", b"\t", b"\x1b"]


@QUICK
@given(st.lists(st.sampled_from(WORDS) | st.binary(max_size=3), max_size=12), st.sampled_from([b"", b" "]))
def test_any_text_is_parsed_or_refused_in_one_line(words, gap):
    try:
        assert all(grant.paths[0].startswith(b"/") for grant in parse(gap.join(words))["grants"])
    except BadInput as error:
        assert str(error).startswith("p:") and str(error).isprintable()


def test_a_profile_file_starts_from_another(tmp_path):
    (tmp_path / "a.policy").write_text("profile build\nlimit nofile 9\nro /a\n")
    (tmp_path / "b.policy").write_text("profile a.policy\nlimit nofile 7\nsyscall kill ptrace\n")
    policy = api.load_profile(str(tmp_path / "b.policy"))
    assert policy.syscalls[:-1] == api.load_profile("build").syscalls
    assert (policy.syscalls[-1].text, policy.limits) == ("kill ptrace", (Limit("nofile", 7),))
    assert policy.grants[-1].paths == (b"/a",)


def test_an_oci_profile_is_kept_whole(tmp_path):
    (tmp_path / "p.json").write_bytes(b'\xef\xbb\xbf\n{"defaultAction": "SCMP_ACT_ALLOW"}')
    assert api.load_profile(str(tmp_path / "p.json")).oci_profile.text == '\n{"defaultAction": "SCMP_ACT_ALLOW"}'


def test_a_profile_that_cannot_be_loaded_is_named(tmp_path):
    (tmp_path / "a.policy").write_text("profile a.policy\n")
    with pytest.raises(BadInput, match=r"a\.policy:1: .*starts from itself"):
        api.load_profile(str(tmp_path / "a.policy"))
    with pytest.raises(BadInput, match='Did you mean "build"'):
        api.load_profile("biuld")
    with pytest.raises(BadInput, match="not a regular file"):
        api.load_profile(str(tmp_path))
