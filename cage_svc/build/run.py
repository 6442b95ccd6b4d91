"""One build, as its supervisor runs it: the view, the cage, the command, the output."""

import contextlib
import os
import resource

from cage_svc import apply
from cage_svc.build import output, rules, sources
from cage_svc.build.listings import Listings
from cage_svc.build.survey import Survey
from cage_svc.build.view import ViewBuilder
from cage_svc.launcher import command
from cage_svc.launcher.grant import HostGrant
from cage_svc.launcher.identity import IdMaps, become_builder
from cage_svc.plan import Plan
from cagework_core import contract
from cagework_core.linux import landlock, namespaces
from cagework_core.linux.descriptors import close_descriptors
from cagework_core.text import show
from cagework_core.values.evidence import Outcome
from cagework_core.values.policy import Access
from cagework_core.values.run import Mode, RunRequest

_MOST_NAMED = 5


class BuildRun:
    def __init__(self, request: RunRequest, plan: Plan, grant: HostGrant, maps: IdMaps, log: int) -> None:
        self._request, self._job = request, request.job
        self._plan = plan
        self._grant = grant
        self._maps = maps
        self._log = log

    def supervise(self) -> Outcome:
        job, mode = self._job, self._request.mode
        os.setsid()
        os.umask(0o022)
        os.fchown(self._log, contract.BUILDER_ID, contract.BUILDER_ID)  # Else /dev/stderr could not be reopened.
        namespaces.set_hostname(contract.HOSTNAME)
        # With 127.0.0.1 alone, glibc would fail a look-up without trying, and the attempt would leave no record.
        namespaces.bring_up_loopback(second_address=bytes([127, 0, 1, 1]))

        destination = output.open_destination(job.out, self._admit_output) if job.out else None
        source = sources.Sources(job.src, leave_out=destination)
        self._grant.admit_opened(Access.RO, source.descriptor, "the sources")
        view = ViewBuilder(job, self._grant, mode)
        listings = Listings(job.listed, view.root) if job.listed and mode is Mode.CHECK else None
        offstage = view.enter()
        ruleset, missing = rules.prepare(self._plan, meanwhile=lambda: source.place(self._maps))
        changed = listings.find_arrival() if listings else b""
        survey = Survey() if mode is Mode.SURVEY else None

        _restart_pids()
        try:
            pid = command.fork_command(lambda report: self._become_command(ruleset, offstage, report))
        except command.NotStarted as error:
            return Outcome(started=False, failure=str(error), exit_status=error.status)
        os.close(ruleset.descriptor)
        ending = command.wait_as_init(pid, job.timeout, survey.drain if survey else None)

        if listings and not changed:
            changed = listings.find_change()
        opened, survey_gap = survey.finish() if survey else ((), "")
        made = output.collect(destination)
        notes = [
            *_note("not in the view, and so not granted", missing),
            *_note("special files left out of /src", source.skipped),
            *_note("special files left out of /out", made.skipped),
        ]
        blind_to_udp = self._plan.handled.net and not self._plan.handled.net & landlock.CONNECT_SEND_UDP
        if mode is Mode.CHECK and blind_to_udp:
            notes.append("The network namespace blocks UDP, and so name look-ups, but this kernel does not record it.")
        return Outcome(
            started=True,
            exit_status=ending.status,
            timed_out=ending.timed_out,
            output_hash=made.hash,
            outputs=made.entries if self._request.list_outputs else (),
            opened=opened,
            survey_gap=survey_gap,
            notes=tuple(notes),
            changed=changed,
        )

    def _admit_output(self, directory: int, name: bytes) -> None:
        self._grant.admit_opened(Access.RW, directory, "the output", name)

    def _become_command(self, ruleset: landlock.Ruleset, offstage: int, report: int) -> None:
        os.setsid()
        command.reset_signals()
        os.dup2(os.open(b"/dev/null", os.O_RDONLY), 0)
        os.dup2(self._log, 1)
        os.dup2(self._log, 2)
        close_descriptors([0, 1, 2, report, offstage, ruleset.descriptor])
        resource.setrlimit(resource.RLIMIT_NOFILE, command.OPEN_FILES)
        canary = contract.CANARY_PREFIX + self._request.nonce.encode()
        if self._request.mode is Mode.CHECK:
            os.mknod(canary, 0o444, dir_fd=offstage)
        become_builder(self._maps)
        os.chdir(b"/src")
        env = {name: value for name, _, value in (entry.partition(b"=") for entry in self._job.env)}

        apply.restrict(self._plan, ruleset)
        if self._request.mode is Mode.CHECK:
            apply.sing(canary, offstage)
        program = command.find_program(self._job.command[0], env)
        apply.ready_seal(self._plan)()
        command.execute(program, self._job.command, env)


def _restart_pids() -> None:
    """So that a build which writes its pid gives the same output, however many helpers went before it."""
    with contextlib.suppress(OSError), open("/proc/sys/kernel/ns_last_pid", "wb") as last:  # A kernel may lack it.
        last.write(b"1")


def _note(what: str, names: list[bytes]) -> list[str]:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return [f"{what}: {', '.join(map(show, names[:_MOST_NAMED]))}{more}"] if names else []
