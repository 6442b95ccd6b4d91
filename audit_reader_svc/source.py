"""The socket on which records arrive: the one step of the reader that needs a capability."""

import errno
import os
import socket
from typing import NamedTuple

from cagework_core.errors import CageworkError, Refused
from cagework_core.linux import audit, capabilities, landlock
from cagework_core.values.evidence import Gap

QUEUE_BYTES = 256 << 20  # A limit, not an allocation.

_KINDS = (audit.LANDLOCK_ACCESS, audit.SYSCALL, audit.LANDLOCK_DOMAIN, audit.SECCOMP, audit.CONFIG_CHANGE)
_FIRST_PASSED_DESCRIPTOR = 3


class Finding(NamedTuple):
    gap: Gap
    detail: str = ""


class Source(NamedTuple):
    link: socket.socket | None
    obstacle: Finding | None = None  # Why no record will come. With a link it is a suspicion, for a probe to confirm.


def open_source(queue_bytes: int = QUEUE_BYTES) -> Source:
    if (abi := landlock.abi()) < landlock.AUDIT_ABI:
        needed = f"ABI {landlock.AUDIT_ABI} (Linux {landlock.LINUX_OF_ABI[landlock.AUDIT_ABI]})"
        return Source(None, Finding(Gap.OLD_KERNEL, f"this kernel has {landlock.describe(abi)}; records need {needed}"))
    try:
        link = _passed_by_systemd() or _bind(queue_bytes)
    except OSError as error:
        return Source(None, _explain(error))
    audit.accept_only(link, _KINDS)
    link.setblocking(True)
    if _is_outside_first_network_namespace(link):
        where = "the reader is in another network namespace than the host's first, and audit records go only there"
        return Source(link, Finding(Gap.READER_DEAF, where))
    return Source(link)


def _passed_by_systemd() -> socket.socket | None:
    if os.environ.pop("LISTEN_PID", "") != str(os.getpid()) or not os.environ.pop("LISTEN_FDS", ""):
        return None
    link = socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR)
    if (link.family, link.proto) != (socket.AF_NETLINK, audit.NETLINK_AUDIT) or not link.getsockname()[1]:
        raise CageworkError("the socket from systemd is not the audit stream: its unit needs `ListenNetlink=audit 1`")
    return link


def _bind(queue_bytes: int) -> socket.socket:
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, audit.NETLINK_AUDIT)
    audit.grow_queue(link, queue_bytes // 2)  # The kernel doubles it.
    link.bind((0, audit.READLOG_GROUP))
    return link


def _explain(error: OSError) -> Finding:
    if error.errno == errno.EPROTONOSUPPORT:
        return Finding(Gap.OLD_KERNEL, "this kernel has no audit: it lacks CONFIG_AUDIT, or was booted with audit=0")
    if error.errno != errno.EPERM:
        raise error
    if not capabilities.holds(capabilities.CAP_AUDIT_READ):
        raise Refused("the reader needs CAP_AUDIT_READ to open its socket: start it as root")
    return Finding(Gap.READER_DEAF, "the reader is in a user namespace, whose capabilities the kernel's audit ignores")


def _is_outside_first_network_namespace(link: socket.socket) -> bool:
    """Only the first one has the settings that are common to all. A passed socket may belong to any."""
    with socket.socket(socket.AF_UNIX) as own:
        if audit.network_namespace_of(own) != audit.network_namespace_of(link):
            return False
    return os.path.exists("/proc/sys/net/core") and not os.path.exists("/proc/sys/net/core/netdev_max_backlog")
