"""A directory to which no path leads, so that no grant covers it. It lasts for as long as a descriptor does."""

import os
import sys

from cagework_core.linux import namespaces
from cagework_core.linux.mounts import detached_tmpfs

_HELPER = "import sys; sys.path[:0] = sys.argv[1:]; from cagework.nameless import offer; offer()"


def open_nameless() -> int | None:
    """None if the host lets this account mount nothing."""
    try:
        return detached_tmpfs()
    except OSError:
        return _ask_helper()


def _ask_helper() -> int | None:
    """It takes a user namespace, which the caller must not enter."""
    import subprocess

    command = [sys.executable, "-I", "-S", "-c", _HELPER, os.path.dirname(os.path.dirname(__file__))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as helper:
        try:
            return os.open(helper.stdout.readline().strip() if helper.stdout else b"", os.O_PATH)
        except OSError:
            return None


def offer() -> None:
    uid, gid = os.geteuid(), os.getegid()
    namespaces.unshare(namespaces.CLONE_NEWUSER | namespaces.CLONE_NEWNS)
    namespaces.write_id_maps("self", f"0 {uid} 1", f"0 {gid} 1", deny_setgroups=True)
    print(f"/proc/{os.readlink('/proc/self')}/fd/{detached_tmpfs()}", flush=True)
    os.read(0, 1)
    os._exit(0)
