"""`cagework up`"""

import argparse
import os
import select
import signal
import stat
import sys

from cagework import services
from cagework.processes import ServiceProcess
from cagework_core import signals, sockets
from cagework_core.errors import BadInput, Unavailable
from cagework_core.linux.descriptors import open_process
from cagework_core.telemetry import LEVELS
from cagework_core.text import show


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", required=True, help="the directory of the sockets; clients set CAGEWORK_DIR to it")
    parser.add_argument("--only", action="append", choices=sockets.SERVICES, help="start this service alone (repeats)")
    parser.add_argument("--log", choices=LEVELS, default="warning", help="info logs every call (default: warning)")
    parser.add_argument("--ceiling", metavar="FILE", help="a policy that no build or worker may exceed")
    parser.add_argument("--allow-user", action="append", default=[], metavar="NAME", help="workers may run as NAME")
    parser.add_argument("--max-runs", type=int, metavar="N", help="builds and workers at once (default: 512)")


def run(arguments: argparse.Namespace) -> int:
    directory, names = os.path.abspath(arguments.dir), list(dict.fromkeys(arguments.only or sockets.SERVICES))
    if "cage" not in names and _options("cage", arguments) != _options("policy", arguments):
        raise BadInput("--ceiling, --allow-user and --max-runs are for the cage service, which --only leaves out")
    if running := [name for name in names if services.answers(sockets.socket_path(directory, name))]:
        raise BadInput(f"{show(directory)}: the {running[0]} service is already running there")
    _claim(directory, shared=names == ["reader"])
    if arguments.ceiling is not None:
        from cagework.host.cage import resolve_ceiling

        resolve_ceiling(arguments.ceiling, directory)  # A mistake in it is the user's, and no failure of a service.
    signalled = signals.catch(signal.SIGTERM, handler=signal.default_int_handler)
    children = {name: ServiceProcess(name, directory, _options(name, arguments)) for name in names}
    try:
        _wait_until_ready(children, reader_is_optional=not arguments.only)
        print("ready", flush=True)
        while name := _wait_for_a_death(children, signalled):
            print(f"cagework: the {name} service ended, and is started again", file=sys.stderr)
            children[name] = ServiceProcess(name, directory, _options(name, arguments))
            children[name].wait_until_ready()
    except KeyboardInterrupt:
        pass
    finally:
        for child in children.values():
            child.process.terminate()
        for child in children.values():
            child.wait()
    return 0


def _options(name: str, arguments: argparse.Namespace) -> list[str]:
    options = ["--log", arguments.log]
    if name == "cage":
        options += [] if arguments.ceiling is None else ["--ceiling", os.path.abspath(arguments.ceiling)]
        options += [] if arguments.max_runs is None else [f"--max-runs={arguments.max_runs}"]
        options += [f"--allow-user={user}" for user in arguments.allow_user]
    return options


def _claim(directory: str, *, shared: bool) -> None:
    """A directory's permissions are all the authentication there is. The reader's socket has a group of its own."""
    try:
        os.makedirs(directory, 0o700, exist_ok=True)
        status, entries = os.stat(directory), os.listdir(directory)
    except OSError as error:
        raise BadInput(f"{show(directory)}: {error.strerror}") from None
    mode = 0o755 if shared else 0o700
    if status.st_uid != os.geteuid():
        raise BadInput(f"{show(directory)} belongs to another user")
    if stat.S_IMODE(status.st_mode) != mode:
        if not all(entry.endswith(".sock") for entry in entries):
            raise BadInput(f"{show(directory)} holds other files, and its mode is not {mode:o}. Name a new directory")
        os.chmod(directory, mode)


def _wait_until_ready(children: dict[str, ServiceProcess], *, reader_is_optional: bool) -> None:
    for name, child in list(children.items()):
        try:
            child.wait_until_ready()
        except Unavailable as error:
            if name != "reader" or not reader_is_optional or os.geteuid() == 0:
                raise
            children.pop(name).wait()
            if not services.find("reader"):
                print(f"cagework: {error}. Checks need the host's reader: see `cagework doctor`", file=sys.stderr)


def _wait_for_a_death(children: dict[str, ServiceProcess], signalled: int) -> str | None:
    """None if a signal came."""
    pidfds = {open_process(child.process.pid): name for name, child in children.items()}
    (ended, *_), _, _ = select.select([signalled, *pidfds], [], [])
    for pidfd in pidfds:
        os.close(pidfd)
    if name := pidfds.get(ended):
        children[name].wait()
    return name
