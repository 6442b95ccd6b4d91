"""Real services, and real Landlock domains for a reader to watch."""

import contextlib
import functools
import subprocess
import sys
import tempfile
from pathlib import Path

from grpc_health.v1 import health_pb2, health_pb2_grpc

from audit_reader_svc.servicer import DESCRIPTOR
from cagework_core.rpc.server import OPERATIONS
from cagework_core.rpc.stub import Stub
from cagework_core.values.evidence import CollectRequest, Evidence, Gap, OpenWatchRequest, Watch
from cagework_core.values.operations import Counters, CountersRequest
from tests.support.apt import once
from tests.support.material import digest
from tests.support.processes import status_of

HERE = Path(__file__).parent
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
HOLD = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
MODULES = {"reader": "audit_reader_svc", "policy": "policy_svc", "cage": "cage_svc", "verdict": "verdict_svc"}


def service_command(name, directory, *options):
    return [sys.executable, "-P", "-m", MODULES[name], "--dir", str(directory), *options]


class Service(contextlib.AbstractContextManager):
    """A service's process, started with the words of `prefix` in front, in a directory of its own unless told."""

    def __init__(self, name, *options, directory=None, prefix=(), **popen):
        self._cleanup = contextlib.ExitStack()
        self.directory = Path(directory or self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.socket = self.directory / f"{name}.sock"
        self._log = self._cleanup.enter_context(tempfile.TemporaryFile("a+"))  # noqa: SIM115
        command = [*prefix, *service_command(name, self.directory, "--lifeline", *options)]
        self.process = self._cleanup.enter_context(
            subprocess.Popen(command, text=True, stderr=self._log, **HOLD, **popen)
        )
        self._cleanup.callback(self.process.kill)
        assert (line := self.process.stdout.readline()) == "ready\n", line + self.log()
        self._operations = self.stub(OPERATIONS)

    def __exit__(self, *_):
        self._cleanup.close()

    def stub(self, descriptor):
        return self._cleanup.enter_context(contextlib.closing(Stub(self.socket.stem, str(self.socket), descriptor)))

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def counters(self):
        return dict(self._operations.call("GetCounters", CountersRequest(), Counters).counters)

    def healthy(self, service=""):
        check = health_pb2_grpc.HealthStub(self._operations.channel).Check
        return check(health_pb2.HealthCheckRequest(service=service)).status == health_pb2.HealthCheckResponse.SERVING

    def status(self, field):
        return status_of(self.process.pid)[field].split()[0]

    def peak_megabytes(self):
        return int(self.status("VmHWM")) * 1024 / 1e6


class Reader(Service):
    def __init__(self, *options, **keywords):
        super().__init__("reader", *options, **keywords)
        self.calls = self.stub(DESCRIPTOR)

    def open(self):
        return self.calls.call("OpenWatch", OpenWatchRequest(), Watch)

    def collect(self, watch, wait=None, **options):
        return self.calls.call("Collect", CollectRequest(watch.handle, wait), Evidence, **options)

    def canary(self, watch):
        assert watch.gap is Gap.NONE, watch
        path = self.directory / f"cagework-canary-{watch.nonce}"
        path.touch()
        return path

    def run(self, command, **options):
        """The watch of a command that has run in a domain of its own, and succeeded."""
        watch = self.open()
        assert start([self.canary(watch)], command, **options).wait() == 0
        return watch

    def watch(self, command, **options):
        return self.collect(self.run(command, **options))


def start(denied_first, command, **popen):
    return subprocess.Popen([sys.executable, "-P", HERE / "enter_domain.py", *denied_first, "--", *command], **popen)


PRELUDE = """
import os, socket, sys
def denied(call, *arguments):
    try:
        call(*arguments)
    except PermissionError:
        return
    sys.exit(f"{call} was allowed")
def read(path):
    denied(os.open, path, os.O_RDONLY)
"""


def python(code):
    """A command. In its code, `denied(call, ...)` and `read(path)` fail unless the kernel refuses."""
    return ["/usr/bin/python3", "-I", "-S", "-c", PRELUDE + code]


@contextlib.contextmanager
def living_run(reader, code=""):
    """The watch of a run that has done what the code says, and ends with the block."""
    watch = reader.open()
    with start([reader.canary(watch)], python(f"{code}\nprint(flush=True); sys.stdin.read()"), **HOLD) as run:
        run.stdout.readline()
        yield watch


def privately(script):
    """A prefix that runs the script first, in a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]


@functools.cache
def storm_program():
    source = HERE / "storm.c"

    def build(directory):
        subprocess.run(["cc", "-O2", "-o", directory / "storm", source], check=True)

    return once(f"storm-{digest(source.read_text())}", build) / "storm"


def storm(processes, each, path, *distinct):
    return [storm_program(), str(processes), str(each), path, *distinct]
