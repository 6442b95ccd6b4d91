import pytest

from policy_svc import api


def edited(tmp_path, name, text, names=("x", "y")):
    (tmp_path / name).write_bytes(text.encode())
    old, new = api.with_declarations(bytes(tmp_path / name), names)
    assert old == text.encode() == (tmp_path / name).read_bytes()
    return new.decode()


CASES = [
    ("r.toml", '# top\n[deps]  # d\nbuild = ["a"]  # why\n', '# top\n[deps]  # d\nbuild = ["a", "x", "y"]  # why\n'),
    ("r.toml", "[deps]\nbuild = [\n  'a',  # why\n]\n", '[deps]\nbuild = [\n  \'a\',  # why\n  "x",\n  "y",\n]\n'),
    ("r.toml", '[deps]\nbuild = ["x"]', '[deps]\nbuild = ["x", "y"]'),
    ("r.toml", "deps = { build = [] }\n", 'deps = { build = ["x", "y"] }\n'),
    ("r.toml", "deps.build = []\n[build]\n", 'deps.build = ["x", "y"]\n[build]\n'),
    ("r.toml", "[deps]\n[build]\n", '[deps]\nbuild = ["x", "y"]\n[build]\n'),
    ("r.toml", 'name = "n"\n# end\n', 'name = "n"\n# end\n\n[deps]\nbuild = ["x", "y"]\n'),
    ("recipe", 'name = "a: b"\n[deps]\nbuild = []\n', 'name = "a: b"\n[deps]\nbuild = ["x", "y"]\n'),
    ("control", "Source: s\nBuild-Depends: a\n\nPackage: p\n", "Source: s\nBuild-Depends: a, x, y\n\nPackage: p\n"),
    (
        "control",
        "Source: s\nBuild-Depends:\n\ta,\n# c\nA: b\n",
        "Source: s\nBuild-Depends:\n\ta,\n\tx,\n\ty,\n# c\nA: b\n",
    ),
    ("control", "Source: s\nBuild-Depends: a,\n    b", "Source: s\nBuild-Depends: a,\n    b,\n    x,\n    y"),
    ("control", "Source: s\nBuild-Depends:\n", "Source: s\nBuild-Depends: x, y\n"),
    ("control", "# c\nSource: s\n\nPackage: p\n", "# c\nSource: s\nBuild-Depends: x, y\n\nPackage: p\n"),
    ("control", "Source: s\nBuild-Depends: x (<< 2), y <a>\n", "Source: s\nBuild-Depends: x (<< 2), y <a>, y\n"),
]


@pytest.mark.parametrize(("name", "old", "new"), CASES)
@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_only_the_declarations_change(tmp_path, name, old, new, mark, end):
    old, new = (mark + text.replace("\n", end) for text in (old, new))
    assert edited(tmp_path, name, old) == new
    assert edited(tmp_path, name, new) == new
    assert edited(tmp_path, name, old, ()) == old


def test_mixed_line_ends_stay_as_they_are(tmp_path):
    old = "Source: s\nBuild-Depends: a,\r\n b,\r\nA: b\n"
    assert edited(tmp_path, "control", old, ["x"]) == "Source: s\nBuild-Depends: a,\r\n b,\r\n x,\r\nA: b\n"
