"""The process that will be the worker. It holds no privilege by the time that it reads its launch."""

import contextlib
import fcntl
import io
import os
import resource
import signal
import socket
import termios
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from cage_svc import apply
from cage_svc.launcher import channel, command
from cage_svc.plan import Plan
from cage_svc.worker import entry, heir, mounts, opt_out
from cage_svc.worker.freshness import Freshness
from cagework_core.errors import BadInput, CageworkError, Exhausted, Unsupported
from cagework_core.linux import landlock, process
from cagework_core.linux.descriptors import close_descriptors
from cagework_core.text import show
from cagework_core.values.worker import Ended, Launch

HIGHEST_DESCRIPTOR = 1023

# A report is two pids on a line and then, if the launch failed, a byte for the kind of failure and its words.
_ERRORS = (CageworkError, BadInput, Unsupported, Exhausted)
_SAMPLE = channel.frame(Launch((b"name",), b"/program", (b"NAME=value",), b"/"))


class Waiting(NamedTuple):
    plan: Plan | None
    ruleset: landlock.Ruleset | None
    is_shared: bool  # The ruleset.
    freshness: Freshness | None
    host_proc: int
    offstage: int | None  # A directory for the canary.
    unconfined: str


def await_launch(cage: Waiting, caller: socket.socket, report: int) -> NoReturn:
    try:
        process.set_parent_death_signal(signal.SIGKILL)
        has_time = not channel.is_readable(caller)
        its_heir = heir.appoint(report) if has_time and heir.is_possible(cage.plan) else 0
        os.write(report, b"%s %d\n" % (os.readlink(b"self", dir_fd=cage.host_proc), its_heir))
        os.setsid()
        signal.set_wakeup_fd(-1)
        command.reset_signals((signal.SIGINT, signal.SIGTERM, signal.SIGPIPE))  # Those that the launcher ignores.
        door, null = entry.Door(cage.plan), os.open(os.devnull, os.O_RDWR)
        if cage.plan and not channel.is_readable(caller):
            _rehearse(cage, door, null, keep={caller.fileno(), null, report})
        launch, wanted = _receive(caller, null)
        if cage.freshness and not cage.freshness.holds():
            raise CageworkError("the files have changed since this cage was made")
        if not cage.plan:
            opt_out.announce(cage.unconfined, launch.command)
        report = _lift(report, max(wanted) + 1)
        _get_ready(cage, door, launch, wanted, keep={report})()
    except command.NotStarted as error:
        os.write(report, bytes([error.status]) + str(error).encode())
    except Exception as error:
        kind = _ERRORS.index(type(error)) if type(error) in _ERRORS else 0
        os.write(report, bytes([kind]) + str(command.as_cagework_error(error)).encode())
    finally:
        os._exit(command.SETUP_FAILED)


def read_pids(report: io.BufferedReader) -> tuple[int, int]:
    """The worker's pid on the host, and its heir's in the cage. They come ahead of the launch, and 0 is none."""
    host_pid, its_heir = map(int, report.readline().split()) if report.peek(1)[:1].isdigit() else (0, 0)
    return host_pid, its_heir


def explain(failure: bytes, status: int) -> Ended:
    """The ending of a process whose program could not be executed. Any other reason is raised."""
    if not failure:
        raise CageworkError(f"the worker's process ended before it executed its program, with status {status}")
    if failure[0] < len(_ERRORS):
        raise _ERRORS[failure[0]](failure[1:].decode())
    return Ended(failure[0], failure=failure[1:].decode())


def _rehearse(cage: Waiting, door: entry.Door, null: int, keep: set[int]) -> None:
    """After a fork, the first use of each page copies it. That is most of a launch's time, and can be spent now."""
    sender, receiver = socket.socketpair()
    with sender, receiver:
        sender.sendall(_SAMPLE)
        launch, wanted = _receive(receiver, null)
    if cage.freshness:
        cage.freshness.holds()
        keep.add(cage.freshness.descriptor)
    _get_ready(cage, door, launch, wanted, keep)


def _receive(caller: socket.socket, null: int) -> tuple[Launch, dict[int, int]]:
    """The launch, and the worker's descriptors by the numbers that they are to have."""
    launch, descriptors = channel.receive_with_descriptors(caller)
    while not isinstance(launch, Launch):  # A signal that came too late for the worker before.
        launch, descriptors = channel.receive_with_descriptors(caller)
    _validate(launch, len(descriptors))
    return launch, dict.fromkeys((0, 1, 2), null) | dict(zip(launch.descriptors, descriptors, strict=True))


def _validate(launch: Launch, handed_over: int) -> None:
    if not launch.command or not (launch.program or launch.command[0]):
        raise BadInput("no command to run")
    strings = (*launch.command, *launch.env, launch.program, launch.directory)
    if any(b"\0" in string for string in strings) or not all(b"=" in entry[1:] for entry in launch.env):
        raise BadInput("the command and the environment cannot hold a NUL, and the environment is NAME=VALUE")
    numbers = launch.descriptors
    if len(numbers) != handed_over:
        raise BadInput(f"{handed_over} descriptors were handed over, and the launch gives numbers to {len(numbers)}")
    if len(set(numbers)) < len(numbers) or max(numbers, default=0) > HIGHEST_DESCRIPTOR:
        raise BadInput(f"the descriptors' numbers must differ, and be at most {HIGHEST_DESCRIPTOR}")


def _get_ready(
    cage: Waiting, door: entry.Door, launch: Launch, wanted: dict[int, int], keep: set[int]
) -> Callable[[], NoReturn]:
    """Takes the steps that can be rehearsed, and returns those that are final."""
    plan, ruleset, floor = cage.plan, cage.ruleset, max(wanted) + 1
    if ruleset and ruleset.descriptor < floor:  # Moving it to where it is would still copy pages.
        ruleset.move_to(_lift(ruleset.descriptor, floor))
    offstage = None if cage.offstage is None else _lift(cage.offstage, floor)
    _place(wanted, floor)
    ours = (offstage, ruleset.descriptor if ruleset else None)
    # Before the launch's paths are followed, since /proc/self/fd would lead them to the host.
    close_descriptors({*wanted, *keep, *(number for number in ours if number is not None)})
    execute = door.ready(_enter_directory(launch), launch.command, launch.env)
    if 0 in launch.descriptors and os.isatty(0):
        with contextlib.suppress(PermissionError):  # It is another session's.
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    restrict = _ready_restriction(plan, ruleset, cage.is_shared, launch) if plan and ruleset else None

    def become_worker() -> NoReturn:
        resource.setrlimit(resource.RLIMIT_NOFILE, command.OPEN_FILES)
        if offstage is not None:
            os.mknod(canary := apply.canary_name(launch.nonce), 0o444, dir_fd=offstage)
        if restrict:
            restrict()
        if offstage is not None:
            apply.sing(canary, offstage)
        execute()

    return become_worker


def _ready_restriction(plan: Plan, ruleset: landlock.Ruleset, is_shared: bool, launch: Launch) -> Callable[[], int]:
    for number in launch.descriptors if plan.has_other_mounts else ():
        mounts.reopen(number)
    if launch.descriptors and (rights := entry.standard_rights()):
        ruleset = apply.prepare(plan).ruleset if is_shared else ruleset
        entry.allow_standard(ruleset, rights)
    return ruleset.ready_restriction(plan.restrict_flags)


def _enter_directory(launch: Launch) -> bytes:
    """Returns the program, as it is named from there."""
    try:
        os.chdir(launch.directory or b"/")
    except OSError as error:
        raise BadInput(f"the working directory {show(launch.directory)}: {error.strerror}") from None
    if launch.program:
        return launch.program
    path = [entry[5:] for entry in launch.env if entry.startswith(b"PATH=")]
    return command.find_program(launch.command[0], {b"PATH": path[0]} if path else {})


def _place(wanted: dict[int, int], floor: int) -> None:
    """Gives each descriptor its number."""
    for number, lifted in [(number, _lift(descriptor, floor)) for number, descriptor in wanted.items()]:
        os.dup2(lifted, number)


def _lift(descriptor: int, floor: int) -> int:
    """It, or a copy that is out of the way of the numbers below the floor."""
    return descriptor if descriptor >= floor else fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, floor)
