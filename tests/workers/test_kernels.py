"""Real refusals on kernels that fall short, and real cages on an older kernel and on aarch64."""

import json
from errno import EACCES, EPERM, EROFS

import pytest

from tests.support.qemu import boot

# One interpreter that forks for each case, since starting Python is what takes the time under emulation.
GUEST = """
import json, os, socket, sys, threading, time
import cagework, cagework.cli.main, cagework.cli.exec, cagework.confinement
import cage_svc.worker.direct, cage_svc.worker.itself, cage_svc.worker.filters, policy_svc.workers
from cage_svc.launcher import channel
from cage_svc.launcher.grant import HostGrant
from cage_svc.launcher.handle import LauncherHandle
from cagework.profiles import make_request
from cagework_core.values.worker import Confinement, Launch, Preparation

def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return error.errno
    return 0

def case(name, action):
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        os.dup2(writer, 1); os.dup2(writer, 2)
        sys.stdout = open(1, "w", closefd=False)
        try:
            print(action())
        except cagework.CageworkError as error:
            print(type(error).__name__, attempt(open, "/tmp/no"), error)
        except SystemExit as end:
            print("status", end.code)
        sys.stdout.flush()
        os._exit(0)
    os.close(writer)
    found[name] = open(reader).read().strip()
    found[name] += f"killed by {os.WTERMSIG(status)}" if (status := os.waitpid(pid, 0)[1]) else ""

def execute(*words):
    sys.argv = ["cagework", "exec", *words]
    cagework.cli.main.main()

def count_caged():
    ours = os.readlink("/proc/self/ns/pid")
    links = [f"/proc/{pid}/ns/pid" for pid in os.listdir("/proc") if pid.isdigit()]
    return sum(not attempt(os.readlink, link) and os.readlink(link) != ours for link in links)

def spawn(profile):
    policy = policy_svc.workers.resolve_profile(make_request(profile, programs=["/bin/busybox"]))
    launcher = LauncherHandle(HostGrant())
    worker = launcher.submit(Preparation(Confinement(policy, isolate=True), False), [])
    while not channel.is_readable(worker, milliseconds=50) and count_caged() < 3:  # Supervisor, worker and heir.
        pass
    attempt(channel.send, worker, Launch((b"/bin/cat", b"/tmp/no"), descriptors=(2,)), [2])
    channel.receive(worker)
    return channel.receive(worker).ended.exit_status

def session():
    parent = os.getppid()
    cagework.confine("session", rw=["/tmp/rw"], ro=["/tmp/ro"])
    files = [(os.chmod, "/tmp/rw", 0o700), (os.chmod, "/tmp/ro", 0o600), (os.truncate, "/tmp/ro", 0), (open, "/tmp/no")]
    def unix():
        socket.socket(socket.AF_UNIX).connect("/tmp/socket")
    others = [(socket.socket, socket.AF_INET, socket.SOCK_DGRAM), (unix,), (os.kill, parent, 0)]
    return [attempt(*each) for each in files + others]

def threads():
    thread = threading.Thread(target=time.sleep, args=[100], daemon=True)
    thread.start()
    status = os.open(f"/proc/self/task/{thread.native_id}/status", os.O_RDONLY)
    cagework.confine("pre-auth")
    text = os.read(status, 9999).decode()
    return [int(text.split(name)[1].split()[0], 16) for name in ("NoNewPrivs:", "Seccomp:")]

os.mkdir("/tmp/rw")
for name in ("ro", "no"):
    open("/tmp/" + name, "w").write("secret")
listener = socket.create_server("/tmp/socket", family=socket.AF_UNIX)
found = {}
for profile in ("pre-auth", "sftp-worker", "session"):
    case(profile, lambda: execute("--profile", profile, "--", "cat", "/tmp/no"))
case("second exec", lambda: execute("--profile", "pre-auth", "--", "env", "/bin/true"))
case("unconfined", lambda: execute("--unconfined", "old kernel", "--", "cat", "/tmp/no"))
case("spawn", lambda: spawn("session"))
case("confine", session)
case("threads", threads)
print(json.dumps(found))
"""
DENIED = "cat: can't open '/tmp/no': Permission denied"


def run(kernel):
    booted = boot(
        kernel,
        "python3 /guest.py",
        {"/guest.py": GUEST, "/blake3.py": "blake3 = None  # Builds alone use it."},
        timeout=240,
    )
    assert booted.status == 0, booted.output
    return json.loads(booted.output)


@pytest.mark.parametrize(
    ("kernel", "has"),
    [
        ("5.10-amd64", "no Landlock"),
        ("6.1-amd64-no-landlock", "Landlock turned off"),
        ("6.1-amd64", "Landlock ABI 2"),
    ],
)
def test_a_kernel_that_falls_short_runs_nothing_and_says_what_it_has(kernel, has):
    found = run(kernel)
    for profile in ("sftp-worker", "session", *(["pre-auth"] if "ABI" not in has else [])):
        assert found[profile].startswith("cagework: this cage needs ")
        assert f"this kernel has {has}" in found[profile]
        assert found[profile].endswith("status 125")
    for name in ("spawn", "confine", "threads"):
        assert found[name].startswith("Unsupported 0 this cage needs ")
    assert found["unconfined"].startswith("cagework: UNCONFINED")
    assert found["unconfined"].endswith("secretstatus 0")
    if "ABI" in has:
        assert found["pre-auth"] == f"{DENIED}\nstatus 1"


@pytest.mark.parametrize("kernel", ["6.12-amd64", "7.3-arm64", pytest.param("6.12-arm64", marks=pytest.mark.slow)])
def test_real_cages(kernel):
    found = run(kernel)
    assert [found[profile] for profile in ("pre-auth", "sftp-worker", "session")] == [f"{DENIED}\nstatus 1"] * 3
    assert (found["second exec"][-10:], found["spawn"]) == ("status 159", f"{DENIED}\n1")
    assert json.loads(found["confine"]) == [0, EROFS, EROFS, EACCES, EACCES, EACCES, EPERM]
    if kernel.startswith("6.12"):
        assert found["threads"].startswith("Unsupported 0 this cage needs threads (Landlock ABI 8")
    else:
        assert found["threads"] == "[1, 2]"
