"""What works on this host, found out by trying it, and what mends the rest."""

import contextlib
import grp
import os
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from cagework import services
from cagework.client import Client
from cagework.host.trials import Result, State, try_landlock, try_seccomp
from cagework.host.user_namespaces import try_namespaces
from cagework_core import __version__, sockets
from cagework_core.errors import CageworkError, Refused, Unsupported
from cagework_core.text import show
from cagework_core.values.evidence import CollectRequest, Evidence, Gap, OpenWatchRequest, Watch
from cagework_core.values.operations import Counters, CountersRequest
from cagework_core.values.report import Verdict

_SETUP = "sudo cagework setup"
_START_READER = (
    f"sudo cagework up --only reader --dir {sockets.SYSTEM_READER_DIRECTORY}",
    "# That stays in the foreground. The systemd units do the same at each boot.",
)
_FORBIDDEN = "/etc/os-release"  # On every host, readable by all, and in no base.
_DEADLINE = 5.0


class Running(NamedTuple):
    name: str
    socket: str
    counters: Counters


class Examination(NamedTuple):
    results: list[Result]
    running: list[Running]

    @property
    def passed(self) -> bool:
        return all(result.state is not State.FAIL for result in self.results)


def examine() -> Examination:
    found = Examination([try_landlock(), try_seccomp(), try_namespaces()], [])  # These fork, so gRPC comes later.
    found.results.append(_ask_audit())
    found.results.extend(_ask_services(found.running))  # Before our own trials add to their counters.
    with Client() as client:
        found.results.append(_try_reader(client))
        found.results.append(_try_check(client) if found.passed else Result("check", State.SKIP, "needs all above"))
    return found


def _ask_audit() -> Result:
    from cagework.host import audit_control, setup

    try:
        status = audit_control.read_status()
    except Refused, Unsupported:
        return Result("audit", State.SKIP, "its settings cannot be read from here. The reader's trial tells")
    if status.enabled == audit_control.OFF:
        return Result("audit", State.FAIL, "off", (_SETUP,))
    found = f"on, with {status.backlog:,} of a backlog of {status.backlog_limit:,} in use"
    found += f" and {status.lost:,} records lost since boot" if status.lost else ""
    if setup.needed(status):
        return Result("audit", State.WARN, f"{found}. A burst of denials will be lost", (_SETUP,))
    if status.rate_limit:
        limited = f"{found}. All past {status.rate_limit:,} records a second will be lost"
        return Result("audit", State.WARN, limited, ("sudo auditctl -r 0",))
    return Result("audit", State.OK, found)


def _ask_services(running: list[Running]) -> Iterator[Result]:
    """Adds to `running` those that answer, and yields what is wrong with any."""
    for name in sockets.SERVICES:
        if not (path := services.find(name)):
            continue
        restart = (f"# Restart the {name} service.",)
        try:
            counters = _counters(name, path)
        except CageworkError as error:
            yield Result(f"{name} service", State.FAIL, f"{show(path)}: {error}", restart)
            continue
        running.append(Running(name, path, counters))
        if counters.version != __version__:
            versions = f"it runs release {show(counters.version)}, and this command {__version__}"
            yield Result(f"{name} service", State.WARN, versions, restart)


def _counters(name: str, path: str) -> Counters:
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    from cagework_core.rpc.stub import OPERATIONS, Stub

    with contextlib.closing(Stub(name, path, OPERATIONS)) as stub:
        return stub.call("GetCounters", CountersRequest(), Counters, _DEADLINE)


def _try_reader(client: Client) -> Result:
    path = services.find("reader")
    try:
        reader = client.services.stub("reader")
        watch = reader.call("OpenWatch", OpenWatchRequest(), Watch, _DEADLINE)
        if watch.gap is Gap.NONE:
            reader.call("Collect", CollectRequest(watch.handle, wait=0), Evidence, _DEADLINE)
    except CageworkError as error:
        if path:
            return Result("reader", State.FAIL, f"{show(path)}: {error}", ("# Restart the reader service.",))
        return _no_reader(str(error))
    if watch.gap is Gap.NONE:
        return Result("reader", State.OK, f"a trial denial's record reached {show(path or 'a private reader')}")
    mends = {
        Gap.AUDIT_OFF: (_SETUP, "# If that changes nothing, look for a rule that excludes:", "sudo auditctl -l"),
        Gap.READER_DEAF: (
            f"# On the host itself, with {sockets.SYSTEM_READER_DIRECTORY} then mounted into the container:",
            _SETUP,
            *_START_READER,
        ),
        Gap.OLD_KERNEL: ("# Boot Linux 6.15 or later, built with CONFIG_AUDIT, and without audit=0.",),
    }
    return Result("reader", State.FAIL, watch.detail, mends.get(watch.gap, ("# Try again when the host is quieter.",)))


def _no_reader(why: str) -> Result:
    group, directory = sockets.READER_GROUP, sockets.SYSTEM_READER_DIRECTORY
    join: tuple[str, ...] = (f'sudo usermod -aG {group} "$USER"', "# Then log in again.")
    try:
        if grp.getgrnam(group).gr_gid in (os.getegid(), *os.getgroups()):
            join = ()
    except KeyError:
        join = (f"sudo groupadd --system {group}", *join)
    else:
        path = sockets.socket_path(directory, "reader")
        there = os.path.exists(path) if os.access(directory, os.X_OK) else os.path.exists(directory)
        if join and there:
            return Result("reader", State.FAIL, f"only the group {group} may use {path}", join)
    return Result("reader", State.FAIL, f"none can be reached, and {why}", (*join, _SETUP, *_START_READER))


def _try_check(client: Client) -> Result:
    trials = {Verdict.HERMETIC: ":", Verdict.IMPURE: f": <{_FORBIDDEN}"}
    with tempfile.TemporaryDirectory(prefix="cagework-doctor-") as src:
        for verdict, script in trials.items():
            try:
                report = client.check(["/bin/sh", "-c", script], src=src, base="shell", timeout=60, output=len)
            except CageworkError as error:
                return Result("check", State.FAIL, str(error))
            if report.verdict is not verdict:
                found = f"`sh -c '{script}'` is {report.verdict}, and should be {verdict}: {report.reason}"
                return Result("check", State.FAIL, found, (f"# {report.remedy}",) if report.remedy else ())
    return Result("check", State.OK, f"a trial build is hermetic, and one that reads {_FORBIDDEN} is impure")
