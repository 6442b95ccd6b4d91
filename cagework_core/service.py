"""How a service process starts and ends. It imports no gRPC, so a service can give up privilege first.

A service's first line on standard output is "ready", or the reason why it cannot start.
"""

import argparse
import contextlib
import os
import socket
import stat
import sys
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from cagework_core import sockets, telemetry
from cagework_core.errors import CageworkError
from cagework_core.text import show


class Options(NamedTuple):
    name: str
    directory: str
    lifeline: bool
    manager: socket.socket | None = None  # To systemd. Connected early, because a caged service can connect nothing.

    @property
    def socket(self) -> str:
        return sockets.socket_path(self.directory, self.name)

    def notify(self, state: str) -> None:
        if self.manager:
            with contextlib.suppress(OSError):  # A manager that has gone is no reason to stop serving.
                self.manager.send(state.encode())


def parse_options(name: str, parser: argparse.ArgumentParser | None = None) -> tuple[Options, argparse.Namespace]:
    """The options that all services have, and the whole command line for a service that adds its own.

    It also starts the log, makes the directory, and refuses a socket on which another service listens.
    """
    parser = parser or argparse.ArgumentParser()
    parser.add_argument("--dir", required=True, help="the directory of the socket")
    parser.add_argument("--lifeline", action="store_true", help="stop when standard input ends")
    parser.add_argument("--log", choices=telemetry.LEVELS, help="default: info, or error with --lifeline")
    arguments = parser.parse_args()
    telemetry.start_log(name, arguments.log or ("error" if arguments.lifeline else "info"))
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # Its C core logs by itself, in a format of its own.
    options = Options(name, os.path.abspath(arguments.dir), arguments.lifeline, _connect_to_manager())
    os.makedirs(options.directory, 0o700, exist_ok=True)
    clear_socket(options.socket)
    return options, arguments


def clear_socket(path: str, kind: int = socket.SOCK_STREAM) -> None:
    """Removes the socket that a killed service left, and nothing else."""
    try:
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise CageworkError(f"{show(path)} is not a socket: move it away, or choose another directory")
        with socket.socket(socket.AF_UNIX, kind) as caller:
            caller.settimeout(1)
            caller.connect(sockets.address(path))
    except FileNotFoundError:
        return
    except ConnectionRefusedError:
        os.unlink(path)
        return
    raise CageworkError(f"a service already listens on {show(path)}: stop it, or choose another directory")


def _connect_to_manager() -> socket.socket | None:
    if not (address := os.environ.pop("NOTIFY_SOCKET", "")):
        return None
    manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    manager.connect("\0" + address[1:] if address.startswith("@") else address)
    return manager


def run_service(main: Callable[[], None]) -> NoReturn:
    status = 0
    try:
        main()
    except (CageworkError, OSError) as error:
        status = 1
        with contextlib.suppress(BrokenPipeError):  # Whoever started it may have gone.
            print(error, flush=True)
    sys.stderr.flush()
    os._exit(status)  # Without waiting for the threads of calls that were cancelled.
