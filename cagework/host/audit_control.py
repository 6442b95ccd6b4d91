"""Asking and telling the kernel's audit subsystem. Both need CAP_AUDIT_CONTROL."""

import errno
from typing import Any, NamedTuple

from pyroute2.netlink import NLM_F_ACK, NLM_F_REQUEST, nlmsg
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.nlsocket import NetlinkSocket

from cagework_core.errors import Refused, Unsupported
from cagework_core.linux.audit import NETLINK_AUDIT

OFF, ON, LOCKED = 0, 1, 2

_GET, _SET = 1000, 1001
_MASKS = {"enabled": 1, "rate_limit": 8, "backlog_limit": 16}


class Status(NamedTuple):
    """struct audit_status, after its mask."""

    enabled: int
    failure: int
    pid: int
    rate_limit: int
    backlog_limit: int
    lost: int
    backlog: int


class _Message(nlmsg):  # type: ignore[misc]
    fields = tuple((name, "I") for name in ("mask", *Status._fields))


def read_status() -> Status:
    (reply,) = _request(_GET, NLM_F_REQUEST, {})  # No ACK is asked for: it could overtake the reply.
    return Status(*(reply[name] for name in Status._fields))


def change(name: str, value: int) -> None:
    _request(_SET, NLM_F_REQUEST | NLM_F_ACK, {"mask": _MASKS[name], name: value})


def _request(kind: int, flags: int, fields: dict[str, int]) -> list[Any]:
    message = _Message()
    message.update(fields)
    try:
        with NetlinkSocket(family=NETLINK_AUDIT) as link:
            link.register_policy({_GET: _Message})
            return list(link.nlm_request(message, kind, flags))
    except NetlinkError as error:
        if error.code == errno.ECONNREFUSED:
            raise Unsupported("audit belongs to the host, and this is a user namespace: run it on the host") from None
        if error.code == errno.EPERM:
            raise Refused("audit answers only to root, outside any container: run `sudo cagework setup`") from None
        raise OSError(error.code, f"audit: {error.args[1]}") from None
    except OSError as error:
        if error.errno == errno.EPROTONOSUPPORT:
            raise Unsupported("this kernel has no audit: it lacks CONFIG_AUDIT, or was booted with audit=0") from None
        raise
