"""`cagework check` with one service replaced, and with builds that wait for the test."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from cagework_core import sockets
from tests.support.command import CAGEWORK
from tests.support.processes import children, eventually

PAUSE = "sleep 100"


def beside(service, instance):
    """The environment for a client that uses this service, and the instance's others."""
    for name in sockets.SERVICES:
        if not (link := service.directory / f"{name}.sock").exists():
            link.symlink_to(sockets.socket_path(instance.directory, name))
    return {"CAGEWORK_DIR": str(service.directory)}


def descendants(pid):
    for child in children(pid):
        yield child
        yield from descendants(child)


class Check(contextlib.AbstractContextManager):
    """A check under way, on the instance's cage service. Its script may stop at each PAUSE."""

    def __init__(self, instance, script, env=None):
        self._instance = instance
        command = [*CAGEWORK, "check", "--format", "json", "--", "sh", "-c", f"exec 2>&-; {script}; exit 0"]
        self._process = subprocess.Popen(command, env=os.environ | (env or instance.env), stdout=subprocess.PIPE)

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    @contextlib.contextmanager
    def paused(self):
        """Gives the pid of the process in which the build waits."""
        found = eventually(lambda: list(self._sleepers()))
        try:
            yield found[0]
        finally:
            os.kill(found[0], signal.SIGKILL)
        eventually(lambda: not Path(f"/proc/{found[0]}").exists())

    def report(self):
        return json.loads(self._process.stdout.read()) | {"status": self._process.wait()}

    def _sleepers(self):
        for pid in descendants(self._instance.process.pid):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1] == PAUSE.split():
                    yield pid


def check(instance, script, env=None):
    with Check(instance, script, env) as running:
        return running.report()
