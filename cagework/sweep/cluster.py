"""A sweep on Dask distributed. Dask places the recipes, and runs those of a lost worker again elsewhere."""

import contextlib
import logging
import sys
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import distributed
from distributed.comm.addressing import get_address_host_port, parse_address

import cagework
from cagework.client import Client
from cagework.sweep.checker import Checker
from cagework.sweep.result import Result, Task, unchecked
from cagework.sweep.run import Pending, Submit
from cagework_core import __version__
from cagework_core.errors import BadInput, CageworkError, Unavailable
from cagework_core.text import show


class Services(distributed.WorkerPlugin):
    """A worker's connection to the services of its own host, for the length of one sweep."""

    def setup(self, worker: Any) -> None:
        self._lock = threading.Lock()
        self._connected: tuple[Client, Checker] | None = None

    def checker(self) -> Checker:
        """Connects at the first task. `setup` runs in the worker's event loop, which must not wait."""
        with self._lock:
            if not self._connected:
                client = cagework.connect()
                self._connected = client, Checker(client)
            return self._connected[1]

    def teardown(self, worker: Any) -> None:
        with self._lock:
            if self._connected:
                self._connected[0].close()


def check(plugin: str, version: str, task: Task) -> Result:
    if version != __version__:
        return unchecked(task.build.recipe, f"the worker has cagework {__version__}, and the sweep {version}")
    worker: Any = distributed.get_worker()
    checker: Checker = worker.plugins[plugin].checker()
    return checker.check(task)._replace(host=worker.ip)  # The scheduler knows a host by its address alone.


@contextlib.contextmanager
def on_cluster(address: str) -> Iterator[Submit]:
    logging.disable()  # Dask logs a traceback for each lost connection. The results say what was lost.
    client = _connect(address)
    plugin = f"cagework-{uuid.uuid4().hex}"

    def submit(task: Task) -> Pending:
        if client.status != "running":
            lost: Future[Result] = Future()
            lost.set_exception(Unavailable("the Dask scheduler went away"))
            return lost
        # A key is of one host's files, so only the host that made a result can reuse it.
        home = {"workers": [task.previous.host], "allow_other_workers": True} if task.previous else {}
        future: Pending = client.submit(check, plugin, __version__, task, pure=False, **home)
        return future

    with client:
        try:
            client.register_plugin(Services(), name=plugin)
        except ImportError as error:
            raise CageworkError(f"the scheduler and its workers need cagework[cluster] installed: {error}") from None
        if not client.nthreads():
            print(f"cagework: waiting for a worker to join {show(address)}", file=sys.stderr)
        try:
            yield submit
        finally:
            if client.status == "running":  # With the scheduler gone, its workers end by themselves.
                with contextlib.suppress(OSError):
                    client.unregister_worker_plugin(plugin)


def _connect(address: str) -> Any:
    # Given a wrong address, Dask's client raises and then hangs for a minute. Given none, it starts a cluster.
    try:
        get_address_host_port(address)
        security: Any = distributed.Security()  # type: ignore[no-untyped-call]
        encrypted, wanted = parse_address(address)[0] in ("tls", "wss"), security.get_connection_args("client")
    except (ValueError, NotImplementedError, OSError) as error:
        raise BadInput(f"--scheduler {show(address)}: {error}") from None
    if encrypted and not wanted["ssl_context"]:
        raise BadInput(f"--scheduler {show(address)}: Dask's configuration has no distributed.comm.tls for clients")
    if wanted["require_encryption"] and not encrypted:
        raise BadInput(f"--scheduler {show(address)}: Dask's configuration requires encryption. Use tls://.")
    try:
        return distributed.Client(address, security=security, set_as_default=False)  # type: ignore[no-untyped-call]
    except OSError as error:
        raise Unavailable(f"the Dask scheduler at {show(address)} cannot be reached: {error}") from None
