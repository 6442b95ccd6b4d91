"""What the reader makes of the real kernel's records."""

import os
import shutil
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

from cage_svc.seccomp.arch import native
from cage_svc.seccomp.compiler import compile_policy
from cagework_core.linux import audit, landlock
from cagework_core.values.evidence import Denial, Evidence, Gap, RefusedCall
from cagework_core.values.policy import Policy, Source
from tests.reader.harness import living_run, python, start

READ = ("fs.read_file",)
PYTHON = os.path.realpath(b"/usr/bin/python3")


def test_a_quiet_run_has_the_canary_alone(reader):
    assert reader.watch(["/usr/bin/true"]) == Evidence(Gap.NONE, "", True, 1, 1)


def test_denials_are_counted_by_subject_and_name_their_programs(reader, secret):
    code = (
        f"read('{secret}'); denied(os.listdir, '/etc'); read('{secret}'); os.execv('/usr/bin/cat', ['cat', '{secret}'])"
    )
    watch = reader.open()
    assert start([reader.canary(watch)], python(code), stderr=subprocess.DEVNULL).wait() == 1
    denials = (
        Denial(bytes(secret), READ, 3, (PYTHON, b"/usr/bin/cat")),
        Denial(b"/etc", ("fs.read_dir",), 1, (PYTHON,)),
    )
    assert reader.collect(watch) == Evidence(Gap.NONE, "", True, 5, 5, denials)


def test_hostile_names_come_through_whole_and_forge_nothing(reader, outside):
    victim = reader.open()
    names = [
        b"a b",
        b'quote" dev="vda',
        b"x dev=1",
        b"line\ndomain=1 status=deallocated denials=1",
        b"audit(1.1:1): ",
        b"\xff\xfe\x1b[2J",
        b"6162",
        b"<too_long>",
        b"gcc (deleted)",
        f"cagework-canary-{victim.nonce}".encode(),
    ]
    paths = [bytes(outside) + b"/" + name for name in names]
    for path in paths:
        open(path, "w").close()
    evidence = reader.watch(python(f"for path in {paths}: read(path)"))
    assert (evidence.gap, evidence.denials) == (Gap.NONE, tuple(Denial(path, READ, 1, (PYTHON,)) for path in paths))
    assert reader.collect(victim).gap is Gap.NO_CANARY  # A domain that has a watch cannot take another.


def test_a_program_cannot_forge_its_name(reader, outside, secret):
    program = outside / 'x exe="sh" \n'
    shutil.copy("/usr/bin/cat", program)
    watch = reader.open()
    start([reader.canary(watch)], [program, secret], stderr=subprocess.DEVNULL).wait()
    assert reader.collect(watch).denials == (Denial(bytes(secret), READ, 1, (bytes(program),)),)


def test_a_deleted_file_does_not_pass_for_the_one_that_has_its_name(reader, secret):
    with secret.open() as file:
        secret.unlink()
        evidence = reader.watch(python("read('/proc/self/fd/0')"), stdin=file)
    assert [denial.path for denial in evidence.denials] == [bytes(secret) + b" (deleted)"]


def test_paths_at_and_past_the_longest_that_the_kernel_names(reader, outside):
    name, descriptors = " " * 200, [os.open(outside, os.O_PATH)]
    for _ in range(25):
        os.mkdir(name, dir_fd=descriptors[-1])
        descriptors.append(os.open(name, os.O_PATH, dir_fd=descriptors[-1]))
    passed = descriptors[20], descriptors[25]
    evidence = reader.watch(python(f"for fd in {passed}: os.fchdir(fd); denied(os.listdir)"), pass_fds=passed)
    for descriptor in descriptors:
        os.close(descriptor)
    assert evidence.gap is Gap.NONE
    assert [(denial.path, denial.peer) for denial in evidence.denials] == [
        (bytes(outside) + f"/{name}".encode() * 20, ""),
        (b"", "a path too long for the kernel to name"),
    ]


def test_every_kind_of_subject_is_named(reader, outside):
    abstract, named = f"\0cagework test {os.getpid()}", outside / "named.sock"
    with (
        socket.create_server(("127.0.0.1", 0)) as four,
        socket.create_server(("::1", 0), family=socket.AF_INET6) as six,
        socket.create_server(abstract, family=socket.AF_UNIX),
        socket.create_server(str(named), family=socket.AF_UNIX),
    ):
        port, port6 = four.getsockname()[1], six.getsockname()[1]
        code = f"""
denied(socket.socket().connect, ('127.0.0.1', {port}))
denied(socket.socket(socket.AF_INET6).connect, ('::1', {port6}))
denied(socket.socket().bind, ('127.0.0.1', 0))
denied(socket.socket().bind, ('', {port}))
denied(socket.socket(socket.AF_UNIX).connect, {abstract!r})
denied(os.kill, os.getppid(), 0)
denied(os.readlink, f'/proc/{{os.getppid()}}/cwd')
denied(os.mkdir, '{outside}/new')
denied(os.open, '/dev/null', os.O_RDWR)
"""
        expected = [
            (b"", "net.connect_tcp", f"127.0.0.1:{port}"),
            (b"", "net.connect_tcp", f"[::1]:{port6}"),
            (b"", "net.bind_tcp", "127.0.0.1:0"),
            (b"", "net.bind_tcp", f"*:{port}"),
            (b"", "scope.abstract_unix_socket", f"@{abstract[1:]}"),
            (b"", "scope.signal", f"pid {os.getpid()}"),
            (b"", "ptrace", f"pid {os.getpid()}"),
            (bytes(outside), "fs.make_dir", ""),
            (b"/dev/null", "fs.write_file,fs.read_file", ""),
        ]
        offered = landlock.offered(landlock.abi())
        if offered.fs & landlock.RESOLVE_UNIX:
            code += f"denied(socket.socket(socket.AF_UNIX).connect, '{named}')\n"
            expected.append((bytes(named), "fs.resolve_unix", ""))
        if offered.net & landlock.BIND_UDP:
            code += f"denied(socket.socket(type=socket.SOCK_DGRAM).bind, ('127.0.0.1', {port}))\n"
            expected.append((b"", "net.bind_udp", f"127.0.0.1:{port}"))
        evidence = reader.watch(python(code))
    assert evidence.gap is Gap.NONE
    assert [(denial.path, ",".join(denial.blockers), denial.peer) for denial in evidence.denials] == expected


def test_runs_side_by_side_see_only_their_own(reader, outside):
    def run(number):
        (path := outside / str(number)).touch()
        return reader.watch(python(f"for _ in range({number}): read('{path}')")).denials

    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(run, range(1, 9)))
    assert seen == [(Denial(bytes(outside / str(n)), READ, n, (PYTHON,)),) for n in range(1, 9)]


def test_a_nested_domain_has_its_own_records(reader, outside, secret):
    """This is why builds are refused Landlock's system calls."""
    code = f"""
read('{secret}')
import ctypes
libc = ctypes.CDLL(None)
assert libc.syscall(446, libc.syscall(444, bytes([{landlock.READ_DIR}, 0, 0, 0, 0, 0, 0, 0]), 8, 0), 0) == 0
denied(os.listdir, '/usr')
"""
    evidence = reader.watch(python(code))
    assert (evidence.gap, [denial.path for denial in evidence.denials]) == (Gap.NONE, [bytes(secret)])


def test_the_first_domain_keeps_the_canary(reader, secret):
    with living_run(reader) as watch:
        assert start([reader.canary(watch)], python(f"read('{secret}')")).wait() == 0
    assert reader.collect(watch) == Evidence(Gap.NONE, "", True, 1, 1)


def test_a_stranger_that_is_lured_to_a_canary_gives_nothing_away(reader, secret):
    watch = reader.open()
    assert start([secret, reader.canary(watch)], python(f"read('{secret}')")).wait() == 0
    evidence = reader.collect(watch)
    assert (evidence.gap, evidence.kernel_denials, evidence.records, evidence.denials) == (Gap.NOT_LOGGED, 3, 2, ())
    assert "not the domain's first" in evidence.detail


def test_a_canary_is_found_in_a_directory_whose_name_needs_hex(reader, outside):
    watch = reader.open()
    (outside / "a b").mkdir()
    (canary := outside / "a b" / f"cagework-canary-{watch.nonce}").touch()
    start([canary], ["/usr/bin/true"]).wait()
    assert reader.collect(watch).gap is Gap.NONE


def test_only_the_creators_refused_calls_are_given(reader):
    lines = ("default allow", "errno EPERM getpriority sched_yield", "kill sync")
    program = compile_policy(Policy(syscalls=tuple(map(Source, lines))))
    code = f"""
import ctypes, struct
code = ctypes.create_string_buffer({program})
header = struct.pack("HP", {len(program) // 8}, ctypes.addressof(code))
assert ctypes.CDLL(None).syscall({native().numbers["seccomp"]}, 1, 2, header) == 0
if os.fork() == 0:
    denied(os.sched_yield)
    os._exit(0)
assert os.wait()[1] == 0
for _ in range(3):
    denied(os.getpriority, os.PRIO_PROCESS, 0)
os.sync()
"""
    watch = reader.open()
    assert start([reader.canary(watch)], python(code), cwd=reader.directory).wait() == -signal.SIGSYS
    assert reader.collect(watch).refused_calls == (
        RefusedCall(native().numbers["getpriority"], native().audit, 0x50000),
        RefusedCall(native().numbers["sync"], native().audit, 0x80000000),
    )


def test_a_socket_sent_over_itself_does_not_hold_the_count_back(reader):
    code = "one, other = socket.socketpair(); socket.send_fds(one, [b'x'], [one.fileno(), other.fileno()]); os._exit(0)"
    assert reader.watch(python(code)).gap is Gap.NONE


def test_only_the_kernel_is_believed():
    with (
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, audit.NETLINK_AUDIT) as listener,
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, audit.NETLINK_AUDIT) as forger,
    ):
        listener.bind((0, 0))
        forger.sendto(bytes(16) + b"forged", listener.getsockname())
        get_status = struct.pack("IHHII", 16, 1000, 1, 0, 0)
        assert listener.recv(100, socket.MSG_PEEK).endswith(b"forged")
        receiver = audit.Receiver(listener)
        assert receiver.receive() == []
        listener.send(get_status)
        assert [datagram[4:6] for datagram in receiver.receive()] == [get_status[4:6]]
