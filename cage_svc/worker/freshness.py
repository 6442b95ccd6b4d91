"""Whether a cage that was made earlier is still the one that would be made now."""

import os
import select

from cage_svc.plan import Plan
from cagework_core import paths
from cagework_core.stamps import Stamps


class Freshness:
    """Rules bind to inodes, and a mount namespace is a copy. Make it first, and in the host's mount namespace."""

    def __init__(self, plan: Plan, shared: Freshness | None = None) -> None:
        self.descriptor = os.open("/proc/self/mountinfo", os.O_RDONLY)
        granted = (path for _, some in plan.rules for path in some)
        of_host = (path for path in granted if not (plan.private and paths.is_covered(path, plan.private)))
        self.stamps: Stamps = shared.stamps if shared else Stamps(of_host)
        self._covers: Stamps | None = None
        self._mounts_changed = False  # The kernel reports each change once.
        self._mount_table = select.poll()
        self._mount_table.register(self.descriptor, select.POLLPRI)

    def note_covers(self, hidden: tuple[bytes, ...]) -> None:
        """In the cage. A directory that the host removes loses the mount that hid it, and no mount table says so."""
        self._covers = Stamps(hidden)

    def holds(self) -> bool:
        """After a False no other process may ask: it would not hear of the same change of the mounts."""
        self._mounts_changed |= bool(self._mount_table.poll(0))
        return not self._mounts_changed and self.stamps.hold() and (not self._covers or self._covers.hold())
