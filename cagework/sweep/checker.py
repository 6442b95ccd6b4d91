"""Checking one recipe with the services of this host, unless its earlier result still holds."""

import os
import time

from cagework.client import Client
from cagework.sweep import key
from cagework.sweep.result import Result, Task, unchecked
from cagework_core.errors import BadInput, CageworkError
from cagework_core.values.build import Build, Job
from cagework_core.values.derivation import Attributions
from cagework_core.values.evidence import Denial
from cagework_core.values.report import Report, Verdict

LOG_BYTES = 4096
_FIRST_SIGNAL = 129


class Checker:
    """Many threads may check at once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._keys = key.Keys()

    def check(self, task: Task) -> Result:
        try:
            return self._check(task.build, task.previous)
        except (CageworkError, OSError) as error:
            return unchecked(task.build.recipe, str(error), broken=isinstance(error, BadInput))

    def _check(self, build: Build, previous: Result | None) -> Result:
        job = self._client.derive(build)
        try:
            before = self._keys.before(build.recipe, job)
        except OSError:  # A source that we cannot read is the cage's to report.
            before = b""
        if previous and previous.key and previous.key == self._key(before, build, job, previous.report):
            return previous._replace(reused=True)

        log = bytearray()

        def keep(output: bytes) -> None:
            log[:] = (log + output)[-LOG_BYTES:]

        start = time.monotonic()
        report = self._client.check_build(build, output=keep)
        seconds = time.monotonic() - start
        tail = b"" if report.verdict is Verdict.HERMETIC else bytes(log)
        # The check derived its own job. If the recipe changed in between, `before` has the older stamp.
        return Result(build.recipe, report, self._key(before, build, job, report), os.uname().nodename, seconds, tail)

    def _key(self, before: bytes, build: Build, job: Job, report: Report) -> str:
        # A time-out or a kill says more of the machine's load than of the recipe.
        if not before or report.verdict is Verdict.NO_EVIDENCE or (report.exit_status or 0) >= _FIRST_SIGNAL:
            return ""
        denials = tuple(Denial(d.path, d.blockers, d.count, d.programs, d.peer) for d in report.denials)
        attributions = self._client.attribute(build, denials) if denials else Attributions()
        return key.finish(before, job, denials, attributions)
