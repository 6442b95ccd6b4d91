"""Making the kernel write a record, to see whether it arrives."""

import contextlib
import os
import secrets
from concurrent.futures import ThreadPoolExecutor

from cagework_core.linux import landlock
from cagework_core.linux.process import set_thread_name


def new_name() -> bytes:
    return f"probe{secrets.token_hex(5)}".encode()


def provoke(name: bytes) -> None:
    """Has a new domain deny something. The kernel then introduces that domain with this name as its `comm`."""
    with ThreadPoolExecutor(1) as once:  # A domain binds the thread that makes it, for good, and no other thread.
        once.submit(_be_denied, name).result()


def _be_denied(name: bytes) -> None:
    set_thread_name(name)
    landlock.Ruleset(landlock.Rights(fs=landlock.READ_DIR)).restrict_self()
    with contextlib.suppress(PermissionError):
        os.close(os.open("/", os.O_RDONLY | os.O_DIRECTORY))
