from tests.support.command import report


def check(script, *options, src, deps=()):
    """The JSON report of a script, with its debt as "debt" and its expected paths as "expected"."""
    declared = (word for dep in deps for word in ("--dep", dep))
    found = report("check", "--src", src, *options, *declared, "--", "/bin/sh", "-ec", script)
    paths = {denial["path"]: denial for denial in found["denials"]}
    return found | {
        "debt": {path: denial["provider"] for path, denial in paths.items() if denial["class"] != "expected"},
        "expected": {path for path, denial in paths.items() if denial["class"] == "expected"},
    }


def assert_hermetic(found):
    assert (found["verdict"], found["debt"], found["status"]) == ("hermetic", {}, 0), found["log"][-2000:]
