"""The Python API for builds and workers."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from cagework.advice import Log, advised_clean_room, advised_confirmation, advised_report
from cagework.builds import Name, make_build
from cagework.runs import Output, Runs, to_standard_error
from cagework.services import Services
from cagework_core.values.build import Build, Job
from cagework_core.values.derivation import AttributeRequest, Attributions, DeriveRequest
from cagework_core.values.evidence import Denial, Outcome
from cagework_core.values.policy import Policy
from cagework_core.values.report import Rendering, RenderRequest, Report
from cagework_core.values.run import Mode, RunRequest

if TYPE_CHECKING:
    from cagework.discovery import Fix, Survey
    from cagework.workers.spawner import Spawner
    from cagework.workers.worker import Worker


class Client:
    """Safe to share between threads. Close it, or use it in a `with`, to stop the services that it started.

    The keywords of the methods that build are those of `make_build`, named as the command line's options.
    `output` is called with the build's output as it comes.
    """

    def __init__(self) -> None:
        self.services = Services()
        self._spawner: Spawner | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.services.close()

    def check(
        self,
        command: Iterable[Name] = (),
        *,
        confirm: bool = False,
        evidence: Name | None = None,
        output: Output = to_standard_error,
        **build: Any,
    ) -> Report:
        """Builds in the cage, and judges. `evidence` names a file in which to save what was observed."""
        return self.check_build(make_build(command, **build), confirm=confirm, evidence=evidence, output=output)

    def check_build(
        self, build: Build, *, confirm: bool = False, evidence: Name | None = None, output: Output = to_standard_error
    ) -> Report:
        if evidence is not None:
            from cagework.files import require_writable, write_atomically
            from verdict_svc.api import dump_evidence

            require_writable(os.fsencode(evidence))
        log = Log(output)
        job, case = Runs(self.services, log if confirm else output).observe(build, confirm=confirm)
        if evidence is not None:
            write_atomically(os.fsencode(evidence), dump_evidence(job, case))
        report = advised_report(self.services.ask("verdict", "Judge", case, Report), build)
        return advised_confirmation(report, build, log)

    def render(self, report: Report, format: str = "human", *, color: bool = False) -> str:
        return self.services.ask("verdict", "Render", RenderRequest(report, format, color), Rendering).text

    def derive(self, build: Build) -> Job:
        return Runs(self.services, to_standard_error).derive(DeriveRequest(build))

    def attribute(self, build: Build, denials: tuple[Denial, ...]) -> Attributions:
        return Runs(self.services, to_standard_error).attribute(AttributeRequest(build, denials))

    def cleanroom(self, command: Iterable[Name] = (), *, output: Output = to_standard_error, **build: Any) -> Outcome:
        """Builds with undeclared files absent."""
        self.services.prepare("policy", "cage")
        runs = Runs(self.services, log := Log(output))
        made = make_build(command, **build)
        job = runs.derive_to_run(DeriveRequest(made, clean_room=True))
        outcome = runs.run(RunRequest(job, Mode.CLEAN_ROOM))
        return advised_clean_room(outcome._replace(notes=job.notes + outcome.notes), made, log)

    def survey(self, command: Iterable[Name] = (), *, output: Output = to_standard_error, **build: Any) -> Survey:
        """Builds with the root readable, and lists what was used. It proves nothing."""
        from cagework.discovery import survey

        return survey(self.services, make_build(command, **build), output)

    def fix(self, command: Iterable[Name] = (), *, output: Output = to_standard_error, **build: Any) -> Fix:
        """Finds the declarations that a build lacks, and checks it with them. It changes no file."""
        from cagework.discovery import fix

        return fix(self.services, make_build(command, **build), output)

    def spawn(self, command: Iterable[Name], **options: Any) -> Worker:
        """Starts a worker, and returns once it has been executed. The keywords are those of `Spawner.spawn`."""
        if self._spawner is None:
            from cagework.workers.spawner import Spawner

            self._spawner = Spawner(self.services)
        return self._spawner.spawn(command, **options)

    def resolve_profile(self, profile: Name | None = None, *, env: Any = None, **options: Any) -> Policy:
        """A policy for many calls of `spawn`. The keywords are those of `make_request`: name the `programs`."""
        from cagework.profiles import make_request
        from cagework.workers.spawner import environment

        request = make_request(profile, env=environment(env), **options)
        return self.services.ask("policy", "ResolveProfile", request, Policy)
