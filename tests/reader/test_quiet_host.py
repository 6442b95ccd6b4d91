"""What shows only on a host where nothing else happens."""

import pytest

from tests.support import qemu

# Closing any Unix socket on the host frees the garbage, so beside other work the reader's own close is never missed.
GUEST = """
import array, contextlib, os, socket  # `socket` would import the first in the cage.
from audit_reader_svc import reader as module
from audit_reader_svc.ledger import Limits
from audit_reader_svc.source import open_source
from cagework_core.linux import landlock

reader = module.Reader(open_source(), Limits())
reader.start()

def run(wait):
    watch = reader.open_watch()
    os.mknod(canary := f"/tmp/cagework-canary-{watch.nonce}")
    if os.fork() == 0:
        landlock.Ruleset(landlock.offered(landlock.abi())).restrict_self()
        with contextlib.suppress(PermissionError):
            open(canary)
        one, other = socket.socketpair()
        socket.send_fds(one, [b"."], [one.fileno(), other.fileno()])
        other.close()
        os._exit(0)
    os.wait()
    print(reader.collect(watch.handle, wait, lambda: True).gap.name, flush=True)

run(30)
module._collect_socket_garbage = lambda: None
run(1)
os._exit(0)
"""


@pytest.mark.slow
def test_a_socket_sent_over_itself_holds_the_count_back_until_the_reader_closes_one():
    booted = qemu.boot("7.3-amd64", "python3 /guest.py", {"/guest.py": GUEST}, options="audit=1")
    assert list(filter(str.isupper, booted.output.splitlines())) == ["NONE", "NO_COUNT"]
