"""Who a cage's processes are, inside their user namespace and on the host."""

import itertools
import os
import pwd
import sys
from collections.abc import Iterable
from typing import NamedTuple

from cagework_core.contract import BUILDER_ID
from cagework_core.errors import BadInput, Unsupported
from cagework_core.linux import capabilities, namespaces, sysctl
from cagework_core.text import show

_MAPPING_CAPABILITIES = (capabilities.CAP_SETUID, capabilities.CAP_SETGID, capabilities.CAP_SETFCAP)

_NOBODY = 65534


class IdMaps(NamedTuple):
    uid_map: str
    gid_map: str
    privileged: bool

    def write(self, pid: int) -> None:
        namespaces.write_id_maps(pid, self.uid_map, self.gid_map, deny_setgroups=not self.privileged)


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]


def kept_capabilities() -> tuple[int, ...]:
    """All that a launcher keeps of root's: those that write id maps, and one more where namespaces need it.

    It imports some of its code late, and so also keeps the right to read if that code lies in a closed home.
    """
    kept = (*_MAPPING_CAPABILITIES, *capabilities.needed_to_read(os.path.dirname(__file__), sys.base_prefix))
    reserved = sysctl.read(sysctl.APPARMOR_RESTRICTS) == "1" or sysctl.read(sysctl.DEBIAN_PERMITS) == "0"
    return (*kept, capabilities.CAP_SYS_ADMIN) if reserved else kept


def find_accounts(names: Iterable[str]) -> list[Account]:
    accounts = []
    for name in names:
        try:
            entry = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
        except KeyError, OverflowError:
            raise BadInput(f'--allow-user: there is no user "{show(name)}"') from None
        if entry.pw_uid != os.geteuid() and not _may_switch():
            raise Unsupported(f"running workers as {entry.pw_name} needs CAP_SETUID and CAP_SETGID")
        groups = tuple(os.getgrouplist(entry.pw_name, entry.pw_gid))
        accounts.append(Account(entry.pw_name, entry.pw_uid, entry.pw_gid, groups))
    return accounts


def worker_maps() -> IdMaps:
    """A worker keeps its ids. With the right to, all others are mapped too, so that files show their true owners."""
    if not _may_switch():
        return IdMaps(f"{os.geteuid()} {os.geteuid()} 1", f"{os.getegid()} {os.getegid()} 1", privileged=False)
    lowest_uid = 0 if capabilities.holds(capabilities.CAP_SETFCAP) else 1
    return IdMaps(_same(_own_ranges("uid_map"), lowest_uid), _same(_own_ranges("gid_map"), 0), privileged=True)


def become(account: Account) -> None:
    if capabilities.holds(capabilities.CAP_SETPCAP):
        capabilities.shrink_bounding_set()
    os.setgroups(account.groups)
    os.setresgid(account.gid, account.gid, account.gid)
    os.setresuid(account.uid, account.uid, account.uid)


def builder_maps() -> IdMaps:
    """Maps the builder to the caller or, if the caller is root, to the host's `nobody`.

    For root every other id is mapped too, so that the supervisor can read what root could.
    """
    uids, gids = _own_ranges("uid_map"), _own_ranges("gid_map")
    if os.geteuid() == 0 and capabilities.holds(*_MAPPING_CAPABILITIES) and _has_both(uids) and _has_both(gids):
        return IdMaps(_swapped(uids), _swapped(gids), privileged=True)
    # Root without capabilities still owns the host's files. /proc's owner tells it from the root of a container.
    if os.stat("/proc").st_uid == os.geteuid():
        raise Unsupported("builds never run as the host's root, and leaving it needs CAP_SETUID, SETGID and SETFCAP")
    return IdMaps(f"{BUILDER_ID} {os.geteuid()} 1", f"{BUILDER_ID} {os.getegid()} 1", privileged=False)


def become_builder(maps: IdMaps) -> None:
    if maps.privileged:
        os.setgroups([])
    capabilities.shrink_bounding_set()  # Now, since leaving uid 0 takes away the right to.
    os.setresgid(BUILDER_ID, BUILDER_ID, BUILDER_ID)
    os.setresuid(BUILDER_ID, BUILDER_ID, BUILDER_ID)
    capabilities.drop_capabilities()


def _may_switch() -> bool:
    return capabilities.holds(capabilities.CAP_SETUID, capabilities.CAP_SETGID)


def _same(ranges: list[range], lowest: int) -> str:
    kept = [range(max(ids.start, lowest), ids.stop) for ids in ranges]
    return "\n".join(f"{ids.start} {ids.start} {ids.stop - ids.start}" for ids in kept if ids)


def _own_ranges(name: str) -> list[range]:
    with open(f"/proc/self/{name}", "rb") as lines:
        return [range(int(first), int(first) + int(count)) for first, _, count in map(bytes.split, lines)]


def _has_both(ranges: list[range]) -> bool:
    return all(any(number in ids for ids in ranges) for number in (BUILDER_ID, _NOBODY))


def _swapped(ranges: list[range]) -> str:
    """Every id as itself, but for the builder and `nobody`, who change places."""
    swaps = {BUILDER_ID: _NOBODY, _NOBODY: BUILDER_ID}
    lines = []
    for ids in ranges:
        cuts = {ids.start, ids.stop, *(number + side for number in swaps if number in ids for side in (0, 1))}
        lines += [f"{low} {swaps.get(low, low)} {high - low}" for low, high in itertools.pairwise(sorted(cuts))]
    return "\n".join(lines)
