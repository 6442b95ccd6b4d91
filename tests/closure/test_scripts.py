"""Shebang lines, with the kernel and the real `env` as the oracle."""

import os
import subprocess

import pytest

from cagework_core.errors import BadInput
from cagework_core.rootfs import RootFS
from policy_svc.elf.closure import closure
from tests.closure.roots import fill

TOOLS = ("bin/tool", "bin/tool -x", "bin/tool\r", "bin/my tool", "other/tool", "bin/a#b")


def closure_of(tmp_path, line):
    fill(tmp_path, dict.fromkeys(TOOLS, b'#!/bin/sh\nprintf %s "$0"\n'))
    fill(tmp_path, {"script": line.replace("@", str(tmp_path)).encode(), "unrunnable/tool": b""})
    (tmp_path / "unrunnable/tool").chmod(0o644)
    env = {b"PATH": b"%s/unrunnable:%s/bin" % (bytes(tmp_path), bytes(tmp_path)), b"NAME": b"tool"}
    return closure(RootFS(b"/"), [bytes(tmp_path / "script")], env), env


@pytest.mark.parametrize(
    "line",
    [
        "#!@/bin/tool",
        "#! \t@/bin/tool  -a -b \n",
        "#!@/bin/tool\r\n",
        "#!/usr/bin/env tool \n",
        "#!/usr/bin/env tool -x\n",
        "#!/usr/bin/env @/other/tool\n",
        "#!/usr/bin/env -S tool -x\n",
        "#!/usr/bin/env -Stool\\_-x\n",
        "#!/usr/bin/env -vS tool\r\n",
        "#!/usr/bin/env --split-string=tool -x\n",
        "#!/usr/bin/env -S 'my tool' -x\n",
        '#!/usr/bin/env -S m"y\\_t"ool # comment\n',
        "#!/usr/bin/env -S a#b\n",
        "#!/usr/bin/env -S tool\\c'\n",
        "#!/usr/bin/env -S ${NAME}\n",
        "#!/usr/bin/env -S -u tool --chdir / -- A=b tool\n",
        "#!/usr/bin/env -S -i PATH=@/other:${PATH} tool\n",
    ],
)
def test_the_closure_holds_the_interpreter_that_really_runs(tmp_path, line):
    found, env = closure_of(tmp_path, line)
    ran = subprocess.check_output([tmp_path / "script"], env=env, stderr=subprocess.DEVNULL)
    assert [path for path, _ in found.files[1:] if path.startswith(bytes(tmp_path))] == [ran]
    assert os.path.realpath(b"/bin/sh") in dict(found.files)
    assert (b"/usr/bin/env" in dict(found.files)) == ("/usr/bin/env" in line)
    assert not found.missing


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("#!/no/such\n", "/no/such: not found, but needed by"),
        ("#!/bin/sh\r\n", "Windows line ends"),
        ("#!/usr/bin/env tool -y\n", "tool -y: not found"),
        ("#!/usr/bin/env -S -i tool\n", "tool: not found"),
    ],
)
def test_what_cannot_run_is_missing(tmp_path, line, message):
    found, env = closure_of(tmp_path, line)
    assert subprocess.run(["/bin/sh", "-c", tmp_path / "script"], env=env, check=False).returncode == 127
    assert message in str(*found.missing)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("#!\n", "names no interpreter"),
        ("#!/" + "x" * 300, "does not end within 256 bytes"),
        ("#!@/script\n", "without end"),
        ("#!/usr/bin/env -S 'tool\n", "open quote"),
    ],
)
def test_a_bad_line_is_an_error(tmp_path, line, message):
    with pytest.raises(BadInput, match=f"/script: .*{message}"):
        closure_of(tmp_path, line)
