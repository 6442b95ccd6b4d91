"""A running `cagework up`."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.command import CAGEWORK
from tests.support.processes import children


class Instance(NamedTuple):
    directory: str
    process: subprocess.Popen

    @property
    def env(self):
        return {"CAGEWORK_DIR": self.directory}

    def pid_of(self, module):
        """The process of a service such as "cage_svc", or of "launcher"."""
        if module == "launcher":
            return children(self.pid_of("cage_svc"))[0]
        return next(pid for pid in children(self.process.pid) if module in Path(f"/proc/{pid}/cmdline").read_text())


@contextlib.contextmanager
def up(*options, directory=None, **popen):
    with tempfile.TemporaryDirectory(prefix="cagework-up-") as scratch:
        directory = os.fspath(directory or scratch)
        command = [*CAGEWORK, "up", "--dir", directory, *map(os.fspath, options)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, **popen) as process:
            try:
                assert process.stdout.readline() == b"ready\n"
                yield Instance(directory, process)
            finally:
                process.send_signal(signal.SIGTERM)
