"""Running with no cage, which is never silent."""

import contextlib
import os
import shlex
import syslog
from collections.abc import Sequence

from cagework_core.errors import BadInput
from cagework_core.text import show


def announce(reason: str, command: Sequence[bytes]) -> None:
    """Says who, what and why, on standard error and in the system log."""
    if not reason.strip():
        raise BadInput("running unconfined needs a reason")
    what = show(shlex.join(map(os.fsdecode, command)))
    line = f'UNCONFINED: uid {os.getuid()}, pid {os.getpid()}, reason "{show(reason)}", command: {what}'
    with contextlib.suppress(OSError):
        os.write(2, f"cagework: {line}\n".encode())
    # Without openlog, which would change the name and facility of the caller's own messages.
    syslog.syslog(syslog.LOG_AUTHPRIV | syslog.LOG_WARNING, f"cagework: {line}")
