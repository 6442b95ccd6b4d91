"""The syscall language: what lines mean, and what is said about wrong ones."""

import pytest

from cage_svc.seccomp.arch import AARCH64, X86_64
from cage_svc.seccomp.compiler import compile_policy
from cagework_core.errors import BadInput
from tests.seccomp.helpers import answer, policy, program_of

DIRTY = 0xDEAD << 32


@pytest.mark.parametrize("action", ["allow", "log", "trap", "kill", "kill-thread", "errno EACCES", "errno 4095"])
def test_actions(action):
    assert answer(policy("default errno EIO", f"{action} read"), "read") == action
    assert answer(policy(f"default {action}", "errno EIO read"), "write") == action


def test_without_a_default_the_rest_is_killed_but_unknown_numbers_get_enosys():
    chosen = policy("allow read")
    assert [answer(chosen, call) for call in ("read", "write")] == ["allow", "kill"]
    assert {answer(chosen, call) for call in ("400", "9999", "-1")} == {"errno ENOSYS"}
    assert answer(policy("default allow"), "9999") == "errno ENOSYS"


def test_x32_is_killed_whatever_the_policy():
    assert answer(policy("default allow"), "0x40000001") == "kill"
    assert answer(policy("default allow"), "0x40000001", AARCH64) == "errno ENOSYS"


def test_the_last_matching_line_decides():
    chosen = policy("kill ioctl", "allow ioctl", "errno EPERM ioctl if arg1 > 5", "log ioctl if arg1 == 7")
    assert [answer(chosen, f"ioctl 0 {request}") for request in (5, 6, 7)] == ["allow", "errno EPERM", "log"]
    assert answer(policy("default kill", "default trap"), "read") == "trap"


def test_groups_and_exceptions():
    chosen = policy("allow @files, getpid except @modify openat2")
    assert [answer(chosen, call) for call in ("openat", "getpid", "openat2", "mkdir")] == ["allow"] * 2 + ["kill"] * 2


@pytest.mark.parametrize(
    ("condition", "matching", "others"),
    [
        ("arg1 = 5", [5, DIRTY | 5], [4, 6]),
        ("arg1==5", [5], [4, 6]),
        ("arg1 != 5", [4, 6], [5, DIRTY | 5]),
        ("arg1 < 5", [4, DIRTY | 4], [5]),
        ("arg1 <= 5", [5], [6]),
        ("arg1 > 5", [6, -1], [5, DIRTY]),
        ("arg1 >= 5", [5], [4]),
        ("arg1 & 0xf0 == 0x30", [0x3F, 0x130], [0x20, 0x70]),
        ("arg1 & (1|4) != 0", [1, 4], [2, 8]),
        ("arg1 in (1, 0b11, 0o7)", [1, 3, 7], [2, 8]),
        ("arg1 not in 1,3", [2], [1, 3]),
        ("arg1 > 2 and arg1 < 5", [3, 4], [2, 5]),
        ("arg1 > 5 and arg1 < 2", [], [0, 3, 6]),
        ("arg1 == AT_FDCWD", [-100, 0xFFFFFF9C], [100]),
        ("arg1:64 == 5", [5], [DIRTY | 5]),
        ("arg1:64 > 0x100000005", [0x100000006, 0x200000000], [0x100000005, 6]),
    ],
)
def test_conditions(condition, matching, others):
    chosen = policy(f"allow ioctl if {condition}")
    answers = [answer(chosen, f"ioctl 0 {value}") for value in matching + others]
    assert answers == ["allow"] * len(matching) + ["kill"] * len(others)


def test_each_argument_is_compared_at_the_width_that_the_kernel_reads():
    chosen = policy("allow lseek dup2 chmod if arg1 == 5", "allow clone readv if arg0 == 5")
    assert answer(chosen, f"lseek 0 {DIRTY | 5}") == "kill"
    for call in f"dup2 0 {DIRTY | 5}", "chmod 0 0x10005", f"clone {DIRTY | 5}", f"readv {DIRTY | 5}":
        assert answer(chosen, call) == "allow"
    assert answer(policy("allow lseek if arg1:32 == 5"), f"lseek 0 {DIRTY | 5}") == "allow"


def test_constants_follow_the_architecture():
    chosen = policy("allow openat if arg2 & O_DIRECTORY != 0")
    assert [answer(chosen, "openat 0 0 0x10000", arch) for arch in (X86_64, AARCH64)] == ["allow", "kill"]
    assert [answer(chosen, "openat 0 0 0x4000", arch) for arch in (X86_64, AARCH64)] == ["kill", "allow"]


def test_a_name_of_the_other_architecture_is_fine():
    assert compile_policy(policy("allow open read"), AARCH64) == compile_policy(policy("allow read"), AARCH64)


def test_case_blanks_and_comments_change_nothing():
    clean = compile_policy(policy("allow @io", "errno EPERM ioctl if arg1 == TIOCSTI"))
    assert compile_policy(policy("ALLOW\t@IO \r", " Errno  eperm\tIoctl IF Arg1\t==\ttiocsti  # why")) == clean


def test_restrictions_only_tighten_and_cannot_be_undone():
    chosen = policy("default errno EPERM", "allow @all except mount reboot", "kill ptrace")
    cage = ["errno ENOSYS @landlock ptrace reboot", "allow mount", "kill execve if arg5:64 != 0x1122334455667788"]
    expected = {
        "read": "allow",
        "landlock_add_rule": "errno ENOSYS",
        "ptrace": "kill",
        "mount": "errno EPERM",
        "execve": "kill",
        "execve 0 0 0 0 0 0x55667788": "kill",
        "execve 0 0 0 0 0 0x1122334455667788": "allow",
        "reboot": "errno ENOSYS",
    }
    assert {call: answer(chosen, call, restrictions=cage) for call in expected} == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", 'unknown action "". The actions are'),
        ("alow read", 'unknown action "alow". Did you mean "allow"?'),
        ("allow raed", 'unknown system call "raed". Did you mean "read"?'),
        ("allow @file", 'unknown group "@file". Did you mean "@files"?'),
        ("allow network", 'Did you mean "@network"?'),
        ("allow \x1b[2J", r'unknown system call "\x1b[2j"'),
        ("allow " + "x" * 9999, 'xxx..."'),
        ("allow", "names no system call"),
        ("allow @io except", '"except" needs a name'),
        ("kill read except read", "leaves no system call"),
        ("errno EPREM read", 'not "EPREM". Did you mean "EPERM"?'),
        ("errno 4096 read", "a number up to 4095"),
        ("errno", "an errno is a name"),
        ("default allow read", 'a default takes only an action, and "read" follows'),
        ("allow read if", '"if" needs a condition'),
        ("allow read if arg6 == 1", "cannot read the condition"),
        ("allow read if arg0 == 1 or arg0 == 2", "cannot read the condition"),
        ("allow read if arg3 == 1", 'read is not known to take arg3. To test it anyway, write "arg3:64"'),
        ("allow ioctl if arg1 == TIOCSIT", 'Did you mean "TIOCSTI"?'),
        ("allow read if arg0 == 0x100000000", "does not fit in 32 bits"),
        ("allow chmod if arg1 == 0644", 'could be octal or decimal. Write "0o644"'),
        ("allow read if arg0 & 1 == 2", "bits outside the mask"),
        ("allow read if arg0 & 0 == 0", "the mask"),
        ("kill kill if arg0 < 0", "arguments are unsigned"),
        ("kill kill if arg0 > -2", "arguments are unsigned"),
        ("allow read if " + " and ".join(["arg0 != 1"] * 17), "17 conditions, and the limit is 16"),
    ],
    ids=lambda text: text[:30],
)
def test_wrong_lines(line, message):
    with pytest.raises(BadInput, match=r"^test\.policy:2: ") as error:
        compile_policy(policy("allow write", line))
    assert message in str(error.value)


@pytest.mark.parametrize("lines", [[], ["errno EPERM ptrace"]])
def test_a_policy_that_would_kill_everything_by_accident_is_refused(lines):
    with pytest.raises(BadInput, match=r"^mine: the policy allows no system call"):
        compile_policy(policy(*lines)._replace(name="mine"))


def scattered(count):
    return policy(f"allow ioctl if arg1 in {', '.join(str(3 * value + 3) for value in range(count))}")


def test_a_policy_too_long_for_a_filter_is_refused_with_the_numbers():
    assert 4050 < len(program_of(scattered(4040))) <= 4096
    with pytest.raises(BadInput, match=r"needs 4,1\d\d instructions on x86_64, and a filter holds 4,096"):
        program_of(scattered(4100))
    with pytest.raises(BadInput, match=r"needs at least 9,0\d\d instructions"):
        program_of(scattered(9000))


def test_adjacent_values_merge_into_one_range():
    assert len(program_of(policy(*(f"allow ioctl if arg1 == {value}" for value in range(5000))))) < 20


@pytest.mark.parametrize("chosen", [scattered(20_001), policy(*["allow @all"] * 200)], ids=["values", "lines"])
def test_an_absurd_policy_is_refused_before_compiling(chosen):
    with pytest.raises(BadInput, match="the limit is 20,000"):
        compile_policy(chosen)


def test_rules_that_would_explode_a_decision_diagram_stay_linear():
    lines = [f"allow mmap if arg0 & {1 << bit} != 0 and arg1 & {1 << bit} != 0" for bit in range(30)]
    assert len(program_of(policy(*lines))) <= 30 * 4 + 15
