"""Which paths of the view are the cage's own, and not the root's."""

from collections.abc import Iterable

from cagework_core import contract
from cagework_core.values.policy import Access, Grant

_COVERED = tuple(directory + b"/" for directory in (*contract.REPLACED, *contract.HIDDEN))

CONTRACT_GRANTS = (
    Grant(Access.RW, contract.WRITABLE, "contract: the build's own directories"),
    Grant(Access.RW, contract.DEVICES, "contract: harmless devices"),
    Grant(Access.RW, contract.PRIVATE, "contract: private to the run"),
    Grant(Access.RO, tuple(contract.MADE_UP), "contract: made up for the run"),
    Grant(Access.LIST, (b"/",), "contract: every name is visible"),
)


def readable_by(grants: Iterable[Grant]) -> set[bytes]:
    return set().union(*(grant.paths for grant in grants if grant.access != Access.LIST))


def is_covered_up(path: bytes) -> bool:
    """Whether the view leaves out what the root has at this path."""
    return (path + b"/").startswith(_COVERED) or path in contract.MADE_UP
