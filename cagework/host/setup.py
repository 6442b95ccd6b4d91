"""The only code that changes host-wide settings, and its undoing."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from typing import NamedTuple

from cagework.host import audit_control
from cagework.host.audit_control import LOCKED, OFF, ON, Status
from cagework_core.errors import CageworkError, Unsupported

BACKLOG = 262_144  # Eight processes that do nothing but get denied fit in this. At 8,192 they lose a sixth.
STATE = "/run/cagework-setup.json"  # Ends with the boot, as the settings do.

_SETTINGS = ("enabled", "backlog_limit")


class Change(NamedTuple):
    name: str
    before: int
    after: int


def needed(status: Status) -> dict[str, int]:
    """The settings that fall short, and what they should be. A backlog of 0 has no limit."""
    backlog = {"backlog_limit": BACKLOG} if 0 < status.backlog_limit < BACKLOG else {}
    return backlog | ({"enabled": ON} if status.enabled == OFF else {})


def apply() -> list[Change]:
    with _alone():
        status = audit_control.read_status()
        if wanted := needed(status):
            # Saved first, so that an interrupted setup can be undone. What an earlier setup found comes before this.
            _save({name: getattr(status, name) for name in wanted} | _load())
        return _change(status, wanted)


def undo() -> list[Change]:
    with _alone():
        changes = _change(audit_control.read_status(), _load())
        with contextlib.suppress(FileNotFoundError):
            os.unlink(STATE)
        return changes


def _change(status: Status, wanted: dict[str, int]) -> list[Change]:
    changes = [Change(name, getattr(status, name), value) for name, value in wanted.items()]
    changes = [change for change in changes if change.before != change.after]
    if changes and status.enabled == LOCKED:
        raise Unsupported(
            f"the audit configuration is locked until the next boot, with a backlog of {status.backlog_limit}: "
            f"put `-b {BACKLOG}` before `-e 2` in /etc/audit/rules.d, and reboot"
        )
    for change in changes:
        audit_control.change(change.name, change.after)
    found = audit_control.read_status()
    for name, _, value in changes:
        if getattr(found, name) != value:
            raise CageworkError(f"audit's {name} was set to {value}, but reads back as {getattr(found, name)}")
    return changes


@contextlib.contextmanager
def _alone() -> Iterator[None]:
    """Keeps a second setup from taking the first one's changes for the host's own settings."""
    audit_control.read_status()  # Whoever may not ask is told so, and not that /run is closed.
    with open(f"{STATE}.lock", "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _load() -> dict[str, int]:
    try:
        with open(STATE, "rb") as file:
            found = json.load(file)["found"]
        return {name: int(found[name]) for name in _SETTINGS if name in found}
    except FileNotFoundError:
        return {}
    except ValueError, KeyError, TypeError:
        raise CageworkError(f"{STATE} is damaged, so what setup found is unknown: remove it") from None


def _save(found: dict[str, int]) -> None:
    with open(f"{STATE}.new", "w") as file:
        json.dump({"version": 1, "found": found}, file)
    os.replace(f"{STATE}.new", STATE)
