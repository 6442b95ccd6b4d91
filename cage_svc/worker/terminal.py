"""Job control for `exec`, which stands between a shell and the command that the shell takes it for."""

import contextlib
import os
import signal

STOPS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


def is_whole_job() -> bool:
    """Whether this process leads the terminal's foreground job, and no pipeline shares that."""
    return all(map(os.isatty, (0, 1, 2))) and os.getpid() == os.getpgrp() == _foreground()


def start_group() -> None:
    """In a pid namespace the caller's group has no number, so a shell could not hand the terminal back to it."""
    os.setpgid(0, 0)
    _hand_to(os.getpgrp())


def follow_stop(number: int, group: int | None) -> None:
    """Stops as the command did, and returns when continued. `group` is the command's, if it has one of its own."""
    if group is None:
        os.kill(os.getpid(), number)
        return
    if _foreground() != os.getpgrp():  # Else the job was brought back while it ran, and only lacks the terminal.
        # In an orphaned group the other two would not stop us, and the command would run into them without end.
        os.kill(os.getpid(), number if number == signal.SIGTSTP else signal.SIGSTOP)
    if _foreground() == os.getpgrp():
        _hand_to(group)
    os.killpg(group, signal.SIGCONT)


def reclaim() -> None:
    """Takes the terminal back from a group that has ended."""
    if foreground := _foreground():
        try:
            os.killpg(foreground, 0)
        except ProcessLookupError:
            _hand_to(os.getpgrp())
        except PermissionError:  # It lives, and is another account's.
            return


def _foreground() -> int | None:
    try:
        return os.tcgetpgrp(0)
    except OSError:
        return None


def _hand_to(group: int) -> None:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    with contextlib.suppress(OSError):  # The terminal has hung up.
        os.tcsetpgrp(0, group)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
