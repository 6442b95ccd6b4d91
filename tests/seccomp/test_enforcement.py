"""Real kernels enforce the programs: this one, and an aarch64 one under QEMU. Each refusal has its control."""

import json
import signal
import subprocess
import sys
from errno import EACCES, EAFNOSUPPORT, EBADF, EFAULT, EINVAL, ENOSYS, EOPNOTSUPP, EPERM, EPROTONOSUPPORT
from pathlib import Path
from random import Random

import pytest

from cage_svc.seccomp import actions, bpf
from cage_svc.seccomp.arch import AARCH64, X32_BIT, X86_64
from cage_svc.seccomp.compiler import compile_policy, compile_rules
from cage_svc.seccomp.explain import parse_call
from cage_svc.seccomp.groups import GROUPS
from cage_svc.seccomp.language import parse_lines
from cage_svc.seccomp.rules import decide
from policy_svc.api import load_profile
from tests.seccomp import generate
from tests.seccomp.helpers import PODMAN, policy, sources
from tests.support import qemu
from tests.support.command import cagework

PROBE = Path(__file__).with_name("probe.py")
DIRTY = "0xdead00000000"
UNIX = "socket AF_UNIX SOCK_STREAM"
DIRTY_UNIX = f"socket {DIRTY}|AF_UNIX SOCK_STREAM"

# A rule on top of "default allow", a call, and its result without and with the rule.
LANGUAGE = [
    ("errno EACCES getppid", "getppid", 0, EACCES),
    ("kill getppid", "getppid", 0, "SIGSYS"),
    ("trap getppid", "getppid", 0, "SIGSYS"),
    ("log getppid", "getppid", 0, 0),
    ("errno EACCES socket if arg0 == AF_UNIX", UNIX, 0, EACCES),
    ("errno EACCES socket if arg0 == AF_INET", UNIX, 0, 0),
    ("errno EACCES socket if arg0 == AF_UNIX", DIRTY_UNIX, 0, EACCES),
    ("errno EACCES socket if arg0:64 == AF_UNIX", DIRTY_UNIX, 0, 0),  # So the dirty bits would get round it.
    ("errno EACCES lseek if arg1 > 0x100000000", "lseek -1 0x100000001", EBADF, EACCES),
    ("errno EACCES lseek if arg1 > 0x100000000", "lseek -1 0x100000000", EBADF, EBADF),
    ("errno EACCES openat if arg2 & O_DIRECTORY != 0", "openat AT_FDCWD 0 O_DIRECTORY", EFAULT, EACCES),
    ("errno EACCES openat if arg2 & O_DIRECTORY != 0", "openat AT_FDCWD 0 O_DIRECT", EFAULT, EFAULT),
]
# A call, and its result without and with the profile. 0x100 is no socket flag: every kernel answers it with EINVAL.
BUILD = [
    ("landlock_restrict_self -1 0x40000000", EINVAL, ENOSYS),
    ("clone3", EINVAL, ENOSYS),
    ("io_uring_setup 1", EFAULT, ENOSYS),
    ("unshare CLONE_NEWUTS", 0, EPERM),
    ("unshare CLONE_FILES", 0, 0),
    ("clone CLONE_NEWUSER|CLONE_FS", EINVAL, EPERM),
    ("setns -1", EBADF, EPERM),
    ("mount", EFAULT, EPERM),
    ("keyctl 9999", EOPNOTSUPP, EPERM),
    ("bpf 9999", EINVAL, EPERM),
    ("ioctl -1 TIOCSTI", EBADF, EPERM),
    (f"ioctl -1 {DIRTY}|TIOCSTI", EBADF, EPERM),
    ("ioctl -1 TCGETS", EBADF, EBADF),
    (UNIX, 0, 0),
    ("socket AF_INET SOCK_STREAM|SOCK_CLOEXEC", 0, 0),
    ("socket AF_INET SOCK_DGRAM IPPROTO_UDP", 0, 0),
    ("socket AF_NETLINK SOCK_RAW NETLINK_ROUTE", 0, 0),
    ("socket AF_NETLINK SOCK_RAW NETLINK_GENERIC", 0, EPROTONOSUPPORT),
    ("socket AF_INET SOCK_RAW IPPROTO_TCP", 0, EPROTONOSUPPORT),
    ("socket AF_INET SOCK_STREAM|0x100 IPPROTO_MPTCP", EINVAL, EPROTONOSUPPORT),
    ("socket AF_INET6 SOCK_STREAM|0x100 IPPROTO_SCTP", EINVAL, EPROTONOSUPPORT),
    ("socket AF_PACKET SOCK_RAW|0x100", EINVAL, EAFNOSUPPORT),
    (f"socket {DIRTY}|AF_VSOCK SOCK_STREAM|0x100", EINVAL, EAFNOSUPPORT),
    ("sendto -1 0 0 MSG_FASTOPEN", EBADF, EOPNOTSUPP),
    ("sendmsg -1 0 MSG_FASTOPEN", EBADF, EOPNOTSUPP),
    ("sendmmsg -1 0 0 MSG_FASTOPEN", EBADF, EOPNOTSUPP),
    ("sendmsg -1 0 MSG_NOSIGNAL", EBADF, EBADF),
]


def words(call, arch):
    parsed = parse_call(call.split(), arch)
    return [parsed.number, *parsed.args]


def listed_cases(arch):
    """A label, a filter, calls, and what must come of them."""

    def allowing(*lines):
        return compile_policy(policy("default allow", *lines), arch)

    for line, call, without, under in LANGUAGE:
        yield f"{call} before {line}", allowing(), [words(call, arch)], [without]
        yield f"{call} after {line}", allowing(line), [words(call, arch)], [under]
    build = compile_policy(load_profile("build"), arch)
    for call, without, under in BUILD:
        yield f"{call} bare", b"", [words(call, arch)], [without]
        yield f"{call} in build", build, [words(call, arch)], [under]

    getppid = arch.numbers["getppid"]
    yield "kill takes all threads", allowing("kill getppid"), [["threads_left_after", getppid]], ["SIGSYS"]
    yield "kill-thread takes one", allowing("kill-thread getppid"), [["threads_left_after", getppid]], [0]
    yield "trap can be caught", allowing("trap getppid"), [["catching_sigsys", getppid]], [1]
    yield "kill cannot", allowing("kill getppid"), [["catching_sigsys", getppid]], ["SIGSYS"]
    yield "no_new_privs is set", allowing(), [["no_new_privs"]], [1]
    yield "a skipped call", allowing(), [[0xFFFFFFFF]], [ENOSYS]
    if arch is X86_64:
        yield "int 0x80 bare", b"", [["int_80"]], [0]
        yield "int 0x80", allowing(), [["int_80"]], ["SIGSYS"]
        yield "x32 bare", b"", [[X32_BIT | 500]], [ENOSYS]
        yield "x32", allowing(), [[X32_BIT | 500]], ["SIGSYS"]
    else:
        yield "32-bit Arm bare", b"", [["arm_32"]], ["exit 42"]
        yield "32-bit Arm", allowing(), [["arm_32"]], ["SIGSYS"]


def random_case(arch):
    """A long program whose answers are all errnos that no kernel gives, so that none of the calls is made."""
    random = Random(2)
    rules = generate.rule_set(random, arch, plain=150, conditional=200, answers=[actions.ERRNO | n for n in (901, 902)])
    rules = parse_lines(sources(["allow @exit @memory"]), rules)
    program = compile_rules([rules])
    assert len(program) > 3 * bpf.MAX_JUMP
    # The kernel shows uprobe and uretprobe to no filter.
    spared = {arch.numbers.get(name) for name in (*GROUPS["exit"], *GROUPS["memory"], "uprobe", "uretprobe")}
    probes = generate.probes(random, [rules], tries=2)
    calls = [call for call in probes if call.arch == arch.audit and call.number < 480 and call.number not in spared]
    expected = [decide(rules, call).action - actions.ERRNO for call in calls]
    assert set(expected) == {901, 902}
    return "a long random program", bpf.encode(program), [[call.number, *call.args] for call in calls], expected


def natively(cases):
    return subprocess.check_output([sys.executable, "-P", PROBE], input=cases, text=True)


def under_qemu(cases):
    booted = qemu.boot("6.12-arm64", "python3 /probe.py </cases", {"/probe.py": PROBE, "/cases": cases})
    assert booted.status == 0, booted.output
    return booted.output


@pytest.mark.parametrize(("arch", "run"), [(X86_64, natively), (AARCH64, under_qemu)], ids=["x86_64", "aarch64"])
def test_the_kernel_enforces_the_programs(arch, run):
    cases = [*listed_cases(arch), random_case(arch)]
    results = json.loads(run(json.dumps([(program.hex(), calls) for _, program, calls, _ in cases])))
    wrong = [(label, got) for (label, _, _, expected), got in zip(cases, results, strict=True) if got != expected]
    assert not wrong


def under_bwrap(profile, folder, *command):
    assert cagework("seccomp", "compile", profile, "-o", folder / "filter").returncode == 0
    with open(folder / "filter") as file:
        options = ["--dev-bind", "/", "/", "--unshare-net", "--unshare-ipc", "--seccomp", str(file.fileno())]
        return subprocess.run(
            ["bwrap", *options, *command],
            pass_fds=[file.fileno()],
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
        )


def test_bwrap_takes_the_compiled_file(tmp_path):
    for action, status in ("allow", 0), ("errno EPERM", 1), ("kill", 128 + signal.SIGSYS):
        (tmp_path / "mine.policy").write_text(f"syscall default allow\nsyscall {action} uname\n")
        assert under_bwrap(tmp_path / "mine.policy", tmp_path, "uname").returncode == status


def test_bwrap_with_podmans_profile(tmp_path):
    assert subprocess.run(["chroot", "/", "true"], check=False).returncode == 0
    result = under_bwrap(PODMAN, tmp_path, "sh", "-c", "echo started; chroot / true")
    assert result.stdout == "started\n"
    assert "Operation not permitted" in result.stderr


def test_real_tools_work_under_the_build_profile(tmp_path):
    (tmp_path / "hello.c").write_text('#include <stdio.h>\nint main(void) { puts("built"); }\n')
    (tmp_path / "use.py").write_text(
        "import multiprocessing, socket\n"
        "socket.if_nameindex()\n"
        "server = socket.create_server(('127.0.0.1', 0))\n"
        "socket.create_connection(('localhost', server.getsockname()[1]))\n"
        "if __name__ == '__main__': print(multiprocessing.Pool(1).apply(abs, [-7]))\n"
    )
    script = f"""
        make -s -j2 hello && ./hello
        fakeroot-sysv sh -c 'chown 12 hello && stat -c %u hello'
        {sys.executable} use.py
        strace -o trace -e inject=getppid:error=EIO -e getppid sh -c : && grep -c INJECTED trace
        unshare --user true || echo refused
    """
    result = under_bwrap("build", tmp_path, "sh", "-ec", script)
    assert result.stdout.split() == ["built", "12", "7", "1", "refused"], result.stderr
