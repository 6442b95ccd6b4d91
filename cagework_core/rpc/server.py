"""Running one service on a Unix socket, with health and reflection, until it is told to stop."""

import os
import select
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from cagework_core import sockets
from cagework_core.rpc import status
from cagework_core.rpc.handlers import handlers
from cagework_core.service import Options

_GRACE_SECONDS = 10


def serve(options: Options, descriptor: Any, servicer: object, *, calls: int = 256, ends: Sequence[int] = ()) -> None:
    """Serves until SIGTERM or SIGINT, the end of the lifeline, or until a descriptor of `ends` is readable."""
    server = grpc.server(
        ThreadPoolExecutor(calls),
        handlers=[handlers(descriptor, servicer)],
        options=status.MESSAGE_LIMITS,
        maximum_concurrent_rpcs=calls,
    )
    checks = health.HealthServicer()
    checks.set(descriptor.full_name, "SERVING")
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([descriptor.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    server.add_insecure_port(f"unix:{sockets.address(options.socket)}")

    signalled, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    server.start()
    print("ready", flush=True)
    ready, _, _ = select.select([signalled, *ends, *([sys.stdin.fileno()] if options.lifeline else [])], [], [])
    server.stop(_GRACE_SECONDS if ready == [signalled] else None).wait()
