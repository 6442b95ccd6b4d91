"""The life of a watch, and the gaps that the reader alone can show."""

import math
import socket
import subprocess
import sys

import pytest

from cagework.host import audit_control
from cagework_core.errors import BadInput, Exhausted, Unavailable
from cagework_core.linux import audit
from cagework_core.values.evidence import Evidence, Gap, Watch
from tests.reader.harness import HOLD, NOBODY, Reader, living_run, privately, service_command, start
from tests.support.processes import eventually


def test_no_canary(reader):
    assert reader.collect(reader.open()) == Evidence(Gap.NO_CANARY, "no record of the canary came")


def test_no_count_while_the_run_lives_but_its_denials_so_far(reader, secret):
    with living_run(reader, f"read('{secret}')") as watch:
        evidence = reader.collect(watch, wait=0.1)
    assert (evidence.gap, evidence.kernel_denials, evidence.records) == (Gap.NO_COUNT, None, 2)
    assert [denial.path for denial in evidence.denials] == [bytes(secret)]


def test_a_handle_works_once_and_a_nonce_is_no_handle(reader):
    watch = reader.open()
    start([reader.canary(watch)], ["/usr/bin/true"]).wait()
    assert reader.collect(Watch(Gap.NONE, handle=watch.nonce)).gap is Gap.READER_LOST
    assert reader.collect(watch).gap is Gap.NONE
    assert reader.collect(watch).gap is Gap.READER_LOST


@pytest.mark.parametrize("wait", [-1, math.nan, math.inf, 301])
def test_a_wait_out_of_range_is_refused_and_keeps_the_watch(reader, wait):
    watch = reader.open()
    with pytest.raises(BadInput, match="from 0 to 300 seconds"):
        reader.collect(watch, wait)
    assert reader.collect(watch, 0).gap is Gap.NO_CANARY


def test_limit_on_watches_and_a_caller_that_gives_up():
    with Reader("--watches", "1") as reader:
        with living_run(reader) as watch:
            with pytest.raises(Exhausted, match="limit of 1 watches"):
                reader.open()
            with pytest.raises(Unavailable, match="Deadline"):
                reader.collect(watch, wait=300, deadline=0.5)
            eventually(lambda: reader.counters()["watches.open"] == 0)
        assert reader.watch(["/usr/bin/true"]).gap is Gap.NONE


def test_a_huge_request_is_refused(reader):
    with pytest.raises(Exhausted):
        reader.collect(Watch(Gap.NONE, handle="x" * 5000))


@pytest.mark.parametrize(("flag", "cause"), [("--net", "network namespace"), ("--map-root-user", "user namespace")])
def test_a_reader_in_another_namespace_says_that_it_is_deaf(reader, flag, cause):
    assert reader.healthy()
    with Reader(prefix=["unshare", flag]) as deaf:
        watch = deaf.open()
        assert (watch.gap, watch.handle, watch.nonce) == (Gap.READER_DEAF, "", "")
        assert cause in watch.detail
        assert not deaf.healthy("cagework.v1.AuditReader")


def test_without_the_capability_it_says_so_in_one_line(outside):
    outside.chmod(0o777)
    result = subprocess.run([*NOBODY, *service_command("reader", outside)], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout == "the reader needs CAP_AUDIT_READ to open its socket: start it as root\n"


def test_a_socket_from_systemd_needs_no_capability_and_no_network(outside):
    outside.chmod(0o777)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, audit.NETLINK_AUDIT) as link:
        audit.grow_queue(link, 64 << 20)
        link.bind((0, audit.READLOG_GROUP))
        activate = ["bash", "-c", f'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&{link.fileno()}', "bash"]
        prefix = ["unshare", "--net", *NOBODY, *activate]
        with Reader(directory=outside, prefix=prefix, pass_fds=[link.fileno()]) as reader:
            assert (reader.status("Uid"), reader.counters()["queue.limit"]) == ("65534", 128 << 20)
            assert reader.watch(["/usr/bin/true"]).gap is Gap.NONE


def test_the_group_may_call_and_nobody_else(outside):
    """In a mount namespace with a made-up /etc/group and /run, so that the host keeps its own."""
    (groups := outside / "group").write_text("cagework:x:4242:\n")
    private = privately(f"mount --bind {groups} /etc/group && mount -t tmpfs run /run")
    connect = "import socket; socket.socket(socket.AF_UNIX).connect('/run/cagework-reader/reader.sock')"
    command = [*private, *service_command("reader", "/run/cagework-reader")]
    with subprocess.Popen([*command, "--lifeline"], **HOLD) as process:
        assert process.stdout.readline() == b"ready\n"

        def call(groups):
            words = [
                "nsenter",
                f"--mount=/proc/{process.pid}/ns/mnt",
                *NOBODY[:3],
                groups,
                sys.executable,
                "-c",
                connect,
            ]
            return subprocess.run(words, capture_output=True, text=True, check=False).stderr

        assert call("--groups=4242") == ""
        assert "PermissionError" in call("--clear-groups")


@pytest.mark.audit_settings
def test_health_follows_the_records(reader):
    assert reader.healthy()
    audit_control.change("enabled", audit_control.OFF)
    assert not reader.healthy()
    assert reader.open().gap is Gap.AUDIT_OFF
    audit_control.change("enabled", audit_control.ON)
    assert reader.healthy()
