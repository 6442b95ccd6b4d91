"""Capabilities of the calling thread."""

import ctypes
import errno
import itertools
import os
import struct
from collections.abc import Iterable

from cagework_core.errors import CageworkError
from cagework_core.linux.libc import checked, libc, prctl
from cagework_core.linux.process import set_no_new_privs

CAP_DAC_READ_SEARCH = 2
CAP_SETGID = 6
CAP_SETUID = 7
CAP_SETPCAP = 8
CAP_SYS_ADMIN = 21
CAP_SETFCAP = 31
CAP_AUDIT_READ = 37

_VERSION_3 = struct.pack("Ii", 0x20080522, 0)
_PR_CAPBSET_DROP = 24


def permitted() -> int:
    """The permitted set, as a mask."""
    data = ctypes.create_string_buffer(24)
    checked(libc.capget(ctypes.create_string_buffer(_VERSION_3), data), "capget")
    _, low, _, _, high, _ = struct.unpack("6I", data.raw)
    return int(high << 32 | low)


def holds(*capabilities: int) -> bool:
    mask = permitted()
    return all(mask >> capability & 1 for capability in capabilities)


def set_capabilities(*, effective: int, permitted: int) -> None:
    """Takes masks. It empties the inheritable set, and with it the ambient one."""
    data = struct.pack("6I", effective & 0xFFFFFFFF, permitted & 0xFFFFFFFF, 0, effective >> 32, permitted >> 32, 0)
    checked(libc.capset(ctypes.create_string_buffer(_VERSION_3), data), "capset")


def needed_to_read(*directories: str) -> tuple[int, ...]:
    """CAP_DAC_READ_SEARCH if root could not reach these without it, as in a closed home. Else nothing."""
    if os.geteuid() != 0 or not holds(CAP_DAC_READ_SEARCH):
        return ()
    held = permitted()
    set_capabilities(effective=0, permitted=held)
    try:
        for directory in directories:
            os.close(os.open(directory, os.O_RDONLY))
    except OSError as error:
        return (CAP_DAC_READ_SEARCH,) if isinstance(error, PermissionError) else ()
    finally:
        set_capabilities(effective=held, permitted=held)
    return ()


def drop_capabilities(keep: Iterable[int] = ()) -> None:
    """Gives up all the others for good, and reads the result back. Threads that exist already are not affected."""
    kept = sum(1 << capability for capability in keep) & permitted()
    if holds(CAP_SETPCAP):
        shrink_bounding_set(kept)
    set_capabilities(effective=kept, permitted=kept)
    set_no_new_privs()  # Else uid 0 would regain the bounding set at its next execve.
    if permitted() != kept:
        raise CageworkError(f"capabilities {permitted():#x} remain after dropping all but {kept:#x}")


def shrink_bounding_set(kept: int = 0) -> None:
    for capability in itertools.count():
        try:
            if not kept >> capability & 1:
                prctl(_PR_CAPBSET_DROP, capability)
        except OSError as error:
            if error.errno == errno.EINVAL:  # Past the last one that this kernel knows.
                return
            raise
