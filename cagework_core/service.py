"""How a service process starts and ends. It imports no gRPC, so a service can give up privilege first.

A service's first line on standard output is "ready", or the reason why it cannot start.
"""

import argparse
import os
import sys
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from cagework_core import sockets
from cagework_core.errors import CageworkError


class Options(NamedTuple):
    name: str
    directory: str
    lifeline: bool

    @property
    def socket(self) -> str:
        return sockets.socket_path(self.directory, self.name)


def parse_options(name: str, parser: argparse.ArgumentParser | None = None) -> tuple[Options, argparse.Namespace]:
    """The options that all services have, and the whole command line for a service that adds its own."""
    parser = parser or argparse.ArgumentParser()
    parser.add_argument("--dir", required=True, help="the directory of the socket")
    parser.add_argument("--lifeline", action="store_true", help="stop when standard input ends")
    arguments = parser.parse_args()
    return Options(name, os.path.abspath(arguments.dir), arguments.lifeline), arguments


def run_service(main: Callable[[], None]) -> NoReturn:
    status = 0
    try:
        main()
    except (CageworkError, OSError) as error:
        print(error, flush=True)
        status = 1
    sys.stderr.flush()
    os._exit(status)  # Without waiting for the threads of calls that were cancelled.
