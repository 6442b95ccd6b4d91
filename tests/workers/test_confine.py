"""`cagework.confine`, each time in a process of its own."""

import os
import signal
from errno import EACCES, ELOOP, EROFS

import pytest

from tests.workers.helpers import python, snapshot

PRELUDE = """
import os, socket, sys, threading, time, cagework

def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return error.errno
    return 0

def state():
    wanted = ("Cap", "NoNewPrivs", "Seccomp", "SigCgt")
    tasks = [open(f"/proc/self/task/{task}/status").readlines() for task in os.listdir("/proc/self/task")]
    lines = [line for task in tasks for line in task if line.startswith(wanted)]
    return lines, [os.readlink(f"/proc/self/ns/{kind}") for kind in ("user", "mnt")], os.listdir("/proc/self/fd")

def unchanged_by(*arguments, **options):
    cagework.confine
    before = state()
    try:
        cagework.confine(*arguments, **options)
    except cagework.CageworkError as error:
        print(type(error).__name__, state() == before, attempt(open, "/etc/hostname"), error)
"""
AS_NOBODY = """
import cage_svc.worker.itself, cage_svc.worker.filters, policy_svc.workers, policy_svc.cache
cagework.confine
os.setgroups([]); os.setgid(65534); os.setuid(65534)
"""


def run(script, *arguments, prelude="", **options):
    result = python(PRELUDE + prelude + "if True:" + script, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_python_keeps_running_under_pre_auth_without_grpc(trees):
    script = """
        import asyncio, hashlib, json
        ours, theirs = socket.socketpair()
        loop = asyncio.new_event_loop()
        print(attempt(open, sys.argv[1]), cagework.confine("pre-auth"), attempt(open, sys.argv[1]))
        thread = threading.Thread(target=ours.sendall, args=[json.dumps(len(bytearray(1 << 26))).encode()])
        thread.start(); thread.join(); time.sleep(0.001); hashlib.sha256(os.urandom(8)); time.localtime()
        loop.run_until_complete(asyncio.sleep(0.001))
        print(theirs.makefile().read(8), attempt(os.listdir, "/"), "grpc" in sys.modules)
        try:
            import colorsys
        except ImportError:
            print("no-import")
    """
    expected = ["0", "True", str(EACCES), str(1 << 26), str(EACCES), "False", "no-import"]
    assert run(script, trees.no / "file") == expected


@pytest.mark.parametrize("action", ["os.fork()", "os.execv('/bin/true', ['true'])", "socket.socket()"])
def test_pre_auth_kills(action):
    result = python(f"import os, socket, cagework; cagework.confine('pre-auth'); print('in', flush=True); {action}")
    assert (result.returncode, result.stdout) == (-signal.SIGSYS, "in\n")


def test_every_thread_is_caged_and_loses_its_capabilities(trees):
    script = """
        go, results = threading.Event(), []
        def work():
            while not go.is_set():
                pass
            results.append(attempt(open, sys.argv[1]))
        threads = [threading.Thread(target=work), threading.Thread(target=lambda: go.wait() and work())]
        for thread in threads:
            thread.start()
        files = [open(f"/proc/self/task/{task}/status", "rb", 0) for task in os.listdir("/proc/self/task")]
        def field(name):
            return [int(os.pread(file.fileno(), 9999, 0).split(name)[1].split()[0], 16) for file in files]
        print(all(field(b"CapPrm:")), *field(b"Seccomp:"))
        cagework.confine("pre-auth", policy=[sys.argv[2]])
        print(any(field(b"CapPrm:") + field(b"CapEff:")), *field(b"Seccomp:"), *field(b"NoNewPrivs:"))
        go.set()
        for thread in threads:
            thread.join()
        print(*results)
    """
    (lines := trees.ro / "open.policy").write_text("syscall allow openat  # So that the refusal is Landlock's.\n")
    assert " ".join(run(script, trees.no / "file", lines)) == f"True 0 0 0 False 2 2 2 1 1 1 {EACCES} {EACCES}"


@pytest.mark.parametrize(
    ("setting", "call", "error", "message"),
    [
        ("pass", "'sftp-worker'", "Unsupported", "a process with 2 threads cannot enter"),
        ("signal.pthread_sigmask(0, signal.valid_signals())", "'pre-auth'", "Unsupported", "blocks all signals"),
        ("seccomp.install_filter(bytes.fromhex('060000000000ff7f'))", "'pre-auth'", "Unsupported", "others lack"),
        ("pass", "'pre-auth', ro='/usr'", "BadInput", "takes a list"),
        ("pass", "'pre-auth', limits={'files': 1}", "BadInput", "unknown resource"),
        ("pass", "", "BadInput", "needs a profile"),
    ],
)
def test_where_it_cannot_it_raises_and_changes_nothing(setting, call, error, message):
    script = f"""
        import signal
        from cagework_core.linux import seccomp
        ready = threading.Event()
        def other():
            {setting}; ready.set(); time.sleep(100)
        threading.Thread(target=other, daemon=True).start(); ready.wait()
        unchanged_by({call})
    """
    found = run(script)
    assert found[:3] == [error, "True", "0"]
    assert message in " ".join(found)


def test_a_failure_after_the_namespace_is_found_before_it_is_entered(trees):
    script = """
        held = os.open(sys.argv[1], os.O_RDONLY)
        os.unlink(sys.argv[1] + "/file"); os.rmdir(sys.argv[1])
        unchanged_by("sftp-worker")
    """
    assert run(script, trees.no)[:5] == ["Unsupported", "True", "0", "descriptor", "3"]


@pytest.mark.parametrize("prelude", ["", AS_NOBODY], ids=["root", "after-setuid"])
def test_sftp_worker_changes_its_tree_and_nothing_else(trees, prelude):
    for path in (*vars(trees).values(), trees.no / "file"):
        os.chown(path, *[65534 if prelude else 0] * 2)
    script = """
        outside = os.open("../no", os.O_RDONLY)
        cagework.confine("sftp-worker", rw=["."])
        open("new", "w").close()
        print(attempt(os.chmod, "new", 0o600), attempt(open, "../no/file"), attempt(os.chmod, "../no/file", 0o600))
        print(attempt(lambda: os.chmod("file", 0o600, dir_fd=outside)), attempt(socket.socket))
    """
    before = snapshot(trees.no)
    assert list(map(int, run(script, prelude=prelude, cwd=trees.rw))) == [0, EACCES, EROFS, EROFS, EACCES]
    assert snapshot(trees.no) == before


def test_the_programs_own_file_cannot_be_reached_through_proc():
    script = """
        path = f"/proc/{os.getpid()}/exe"
        print(attempt(os.stat, path))
        cagework.confine("session")
        print(attempt(os.stat, path))
    """
    assert run(script) == ["0", str(ELOOP)]


def test_the_opt_out_is_logged_and_marked():
    result = python("import cagework; print(cagework.confine('pre-auth', unconfined='debugging')); open('/etc/passwd')")
    assert (result.returncode, result.stdout) == (0, "False\n")
    assert 'reason "debugging", command: ' in result.stderr
