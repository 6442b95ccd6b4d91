"""Running one service on a Unix socket, with health, reflection and counters, until it is told to stop."""

import os
import select
import signal
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import grpc._server  # gRPC would import it on first use, when the service can read no file.
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from cagework_core import __version__, signals, sockets, telemetry
from cagework_core.errors import CageworkError
from cagework_core.rpc import status
from cagework_core.rpc.handlers import Call, handlers
from cagework_core.rpc.stub import OPERATIONS
from cagework_core.rpc.turns import MOST_IDLE, Turns
from cagework_core.service import Options
from cagework_core.text import show
from cagework_core.values.operations import Counter, Counters, CountersRequest

_GRACE_SECONDS = 10
_SPARE_CALLS = 16  # So that a service at its limit can still say how it is.


def serve(
    options: Options,
    descriptor: Any,
    servicer: object,
    *,
    calls: int = 256,
    ends: Sequence[int] = (),
    healthy: Callable[[], bool] = lambda: True,
    message_bytes: int = status.MAX_MESSAGE_BYTES,
) -> None:
    """Serves until SIGTERM or SIGINT, the end of the lifeline, or until a descriptor of `ends` is readable.

    More than `calls` calls at once, and requests above `message_bytes`, get RESOURCE_EXHAUSTED.
    """
    limits = dict(status.MESSAGE_LIMITS) | {"grpc.max_receive_message_length": message_bytes}
    turns, threads = Turns(), calls + MOST_IDLE + _SPARE_CALLS
    server = grpc.server(
        ThreadPoolExecutor(threads),
        handlers=[handlers(descriptor, servicer, turns, calls), handlers(OPERATIONS, _Operations(), turns)],
        options=list(limits.items()),
        maximum_concurrent_rpcs=threads,
    )
    checks = _Health(descriptor.full_name, healthy)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    names = [descriptor.full_name, OPERATIONS.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server)
    try:
        server.add_insecure_port(f"unix:{sockets.address(options.socket)}")
    except RuntimeError:
        raise CageworkError(f"cannot listen on {show(options.socket)}: is its directory writable?") from None

    signalled = signals.catch(signal.SIGTERM, signal.SIGINT)
    server.start()
    options.notify("READY=1")
    telemetry.log("ready", socket=options.socket, pid=os.getpid(), version=__version__)
    print("ready", flush=True)
    ready = _wait_for_any([signalled, *ends, *([sys.stdin.fileno()] if options.lifeline else [])])
    options.notify("STOPPING=1")
    checks.enter_graceful_shutdown()
    turns.stop()
    graceful = ready == [signalled]
    server.stop(_GRACE_SECONDS if graceful else None).wait()
    telemetry.log("stopped", graceful=graceful, counters=telemetry.snapshot())


def _wait_for_any(descriptors: list[int]) -> list[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poll.poll()]


class _Health(health.HealthServicer):  # type: ignore[misc]
    """Finds out anew at each check."""

    def __init__(self, service: str, healthy: Callable[[], bool]) -> None:
        super().__init__()
        self._service = service
        self._healthy = healthy
        self.set(service, "SERVING")

    def Check(self, request: Any, context: Any) -> Any:
        self._refresh()
        return super().Check(request, context)

    def Watch(self, request: Any, context: Any, send_response_callback: Any = None) -> Any:
        self._refresh()
        return super().Watch(request, context, send_response_callback)

    def _refresh(self) -> None:
        state = "SERVING" if self._healthy() else "NOT_SERVING"
        for name in (health.OVERALL_HEALTH, self._service):
            self.set(name, state)


class _Operations:
    def __init__(self) -> None:
        self._started = time.monotonic()

    def get_counters(self, request: CountersRequest, call: Call) -> Counters:
        counters = tuple(map(Counter._make, sorted(telemetry.snapshot().items())))
        return Counters(counters, __version__, time.monotonic() - self._started)
