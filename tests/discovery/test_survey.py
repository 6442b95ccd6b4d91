"""One build with the root readable."""

import os
import signal
import subprocess
from itertools import product

from tests.support.builds import write
from tests.support.command import cagework, report
from tests.support.processes import children, eventually, running

PROGRAM = "#include <stdio.h>\n#include <readline/readline.h>\nint main(void) { return 0; }\n"


def test_it_lists_what_to_declare_and_what_went_unused_and_that_is_enough(services, src):
    write(src / "a.c", PROGRAM)
    build = ["--", "gcc", "a.c", "-o", "/out/a"]
    found = report("survey", "--dep", "cpio", *build)
    assert (found["status"], found["complete"], found["unused"]) == (0, True, ["cpio"])
    assert sorted(found["declare"]) == ["gcc", "libreadline-dev"]
    checked = report("check", *(word for name in found["declare"] for word in ("--dep", name)), *build)
    assert (checked["verdict"], checked["output_hash"]) == ("hermetic", found["output_hash"])


def test_it_never_says_hermetic_and_gives_the_commands_status(services, src, outside):
    unowned = write(outside / "=\x1b[2J\nname", "")
    result = cagework("survey", "--", "sh", "-c", 'cat "$0"; exit 9', unowned)
    assert result.returncode == 9
    assert "hermetic" not in result.stdout.lower()
    assert rf'"{outside}/=\x1b[2J\nname"' in result.stdout
    assert cagework("survey", "--", "no-such-program").returncode == 127
    assert cagework("survey", "--no-such-option").returncode == 125


def test_it_cannot_write_to_the_root(shell, outside):
    outside.chmod(0o777)
    assert shell(f"touch /tmp/a; ! touch {outside}/a", method="survey").outcome.exit_status == 0
    assert not os.listdir(outside)


def test_an_overflowed_record_says_so(client, services, src, outside):
    files = [write(outside / name, "") for name in "ab"]
    flood = "sleep 987655; perl -e 'for (1..20000) { open F, $_ for @ARGV }' $0 $1; exec sleep 987656"

    def stall_the_supervisor(_):
        first = eventually(lambda: running("^sleep 987655"))[0]
        supervisors = children(services.pid_of("launcher"))  # Also those of earlier tests' ready cages.
        (supervisor,) = (pid for pid in supervisors if any(first in children(shell) for shell in children(pid)))
        os.kill(supervisor, signal.SIGSTOP)
        os.kill(first, signal.SIGINT)
        os.kill(eventually(lambda: running("^sleep 987656"))[0], signal.SIGINT)
        os.kill(supervisor, signal.SIGCONT)

    flooded = client.survey(
        ["sh", "-c", f"exec 3>&1 >/dev/null 2>&1; echo >&3; {flood}", *files], output=stall_the_supervisor
    )
    assert "max_queued_events" in flooded.outcome.survey_gap
    calm = client.survey(["cat", *files])
    assert (calm.outcome.survey_gap, calm.irreducible) == ("", tuple(map(os.fsencode, files)))


def test_no_directory_falls_between_the_two_ends_of_the_walk(client, src, root):
    names = ("a", "a.b", "a-", "a b", "ab", "\udcff", "0")  # They sort otherwise as whole paths.
    files = [write(root / "srv" / "/".join(way) / "f", "") for n in (1, 2, 3, 4) for way in product(names, repeat=n)]
    found = client.survey(
        ["sh", "-c", 'for f in /srv/*/f /srv/*/*/f /srv/*/*/*/f /srv/*/*/*/*/f; do : <"$f"; done'], root=root
    )
    assert (found.outcome.exit_status, found.outcome.survey_gap) == (0, "")
    assert set(found.irreducible) == {b"/" + bytes(file.relative_to(root)) for file in files}


def test_a_tree_that_is_deeper_than_a_path_can_be_does_not_stop_it(client, src, root):
    subprocess.run(["mkdir", "-p", "srv" + f"/{'d' * 200}" * 30], cwd=root, check=True)
    write(root / "srv/e", "")
    found = client.survey(["sh", "-c", ": </srv/e"], root=root)
    assert (found.irreducible, found.outcome.survey_gap) == ((b"/srv/e",), "")
