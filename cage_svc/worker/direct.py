"""Runs one command in a cage with no service: the calling process starts it, passes signals on, and waits."""

import contextlib
import fcntl
import os
import select
import signal
from collections.abc import Callable, Sequence

from cage_svc import apply
from cage_svc.launcher import command
from cage_svc.plan import Plan
from cage_svc.worker import entry, mounts, terminal
from cagework_core.errors import BadInput
from cagework_core.linux import capabilities, namespaces, process
from cagework_core.linux.descriptors import close_descriptors

_PASSED_ON = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGWINCH),
}
_AWAITED = {*_PASSED_ON, signal.SIGCHLD, signal.SIGIO}


def run(plan: Plan | None, program: bytes, words: Sequence[bytes], descriptors: Sequence[int]) -> int:
    """Returns the command's status, or 128 + signal. It inherits 0, 1, 2 and the `descriptors`. No plan is no cage."""
    kept = {0, 1, 2, *descriptors}
    for descriptor in sorted(kept):
        _require_open(descriptor)
    env = _environment()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)

    def become(report: int) -> None:
        close_descriptors([*kept, report])
        command.reset_signals((signal.SIGPIPE, signal.SIGXFSZ))  # Python ignores these. The rest is the caller's wish.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        execute = entry.Door(plan).ready(program, words, env)
        if not plan:
            execute()
        if plan.namespaces and not isolated:
            entry.unshare(plan.namespaces)
            mounts.furnish(plan)
        if plan.has_other_mounts:
            mounts.reenter_directory()
            for descriptor in kept:
                mounts.reopen(descriptor)
        ruleset = apply.prepare(plan).ruleset
        entry.allow_standard(ruleset, entry.standard_rights())
        capabilities.drop_capabilities()
        _die_with_parent(report)
        apply.restrict(plan, ruleset)
        execute()

    isolated = plan is not None and bool(plan.namespaces & namespaces.CLONE_NEWPID)
    if not plan or not isolated:
        pid = command.fork_command(become)
        return _wait(pid, lambda: _stop_of(pid), lambda number: terminal.follow_stop(number, None))
    try:
        return _run_below_init(plan, become, own_group=terminal.may_take_over(words))
    finally:
        terminal.reclaim()


def _environment() -> list[bytes]:
    """As this process was given it. In the C locale, Python adds LC_CTYPE."""
    variables = dict(os.environb)
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as given:
        if b"\0LC_CTYPE=" not in b"\0" + given.read():
            variables.pop(b"LC_CTYPE", None)
    return [name + b"=" + value for name, value in variables.items()]


def _run_below_init(plan: Plan, become: Callable[[int], None], *, own_group: bool) -> int:
    """The command itself must not be pid 1, which ignores most signals and would have to reap orphans."""
    # Init can neither stop nor signal us, so it tells of the command's stops through a pipe that raises SIGIO.
    stops, tell = os.pipe()
    fcntl.fcntl(stops, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(stops, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)

    def init(report: int) -> None:
        _die_with_parent(report)
        mounts.furnish(plan)
        if own_group:
            terminal.start_group()
        pid = command.fork_command(become)
        capabilities.drop_capabilities()
        close_descriptors([tell])
        os._exit(_wait(pid, lambda: _stop_of(pid), lambda number: os.write(tell, bytes([number]))))

    def told() -> int | None:
        with contextlib.suppress(BlockingIOError):
            return os.read(stops, 64)[-1]
        return None

    entry.unshare(plan.namespaces)
    pid = command.fork_command(init)
    # In our own group, the terminal's keys stop us too, and init's word of that would come too late.
    return _wait(pid, told, lambda number: terminal.follow_stop(number, pid) if own_group else None)


def _die_with_parent(report: int) -> None:
    process.set_parent_death_signal(signal.SIGKILL)
    parent = select.poll()
    parent.register(report, 0)
    if parent.poll(0):  # Nobody reads the pipe, so it has died already.
        os._exit(command.SETUP_FAILED)


def _require_open(descriptor: int) -> None:
    """A standard descriptor that is closed becomes /dev/null, or else one of ours would take its number."""
    try:
        os.fstat(descriptor)
    except OSError, OverflowError:
        if descriptor not in (0, 1, 2):
            raise BadInput(f"descriptor {descriptor} is not open") from None
        os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)


def _stop_of(pid: int) -> int | None:
    """The signal, if job control has stopped it. An editor stops its group, which in a cage does not reach us."""
    with contextlib.suppress(ChildProcessError):  # It has ended.
        found = os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOHANG)
        if found and found.si_code == os.CLD_TRAPPED:
            command.release(pid, found.si_status)
        elif found and found.si_status in terminal.STOPS:
            return found.si_status
    return None


def _wait(pid: int, find_stop: Callable[[], int | None], follow: Callable[[int], object]) -> int:
    while early := signal.sigtimedwait(_PASSED_ON, 0):  # Also a key's, which may have come before the command did.
        os.kill(pid, early.si_signo)
    while (status := command.reap(pid)) is None:
        found = signal.sigwaitinfo(_AWAITED)
        if found.si_signo not in _PASSED_ON:
            if number := find_stop():
                follow(number)
            continue
        # What a terminal's keys send, the command gets as well. A hang-up goes to the session's leader alone.
        if found.si_code <= 0 or found.si_signo == signal.SIGHUP:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, found.si_signo)
    return status if status >= 0 else 128 - status
