"""python -m audit_reader_svc --dir DIR"""

import argparse
import contextlib
import grp
import os

from audit_reader_svc.ledger import Limits
from audit_reader_svc.reader import Reader
from audit_reader_svc.source import QUEUE_BYTES, open_source
from cagework_core import sockets
from cagework_core.errors import BadInput, CageworkError
from cagework_core.linux import capabilities
from cagework_core.self_cage import cage_self
from cagework_core.service import parse_options, run_service
from cagework_core.values.evidence import Gap


def main() -> None:
    parser = argparse.ArgumentParser(prog="audit_reader_svc", description="Turn audit records into evidence.")
    parser.add_argument("--queue-mib", type=int, default=QUEUE_BYTES >> 20, help="room for records that wait")
    parser.add_argument("--watches", type=int, default=Limits().watches, help="the most that may be open at once")
    parser.add_argument("--calls", type=int, default=512, help="the most that may be under way at once")
    options, arguments = parse_options("reader", parser)
    if not 1 <= arguments.queue_mib < 2048 or min(arguments.watches, arguments.calls) < 1:
        raise BadInput("--queue-mib must be from 1 to 2047, and --watches and --calls at least 1")

    source = open_source(arguments.queue_mib << 20)  # The one step that needs a capability.
    if source.link:
        _share(options.directory)
    # The first lets it import from a user's closed home. The second lets it give up the first for good.
    capabilities.drop_capabilities(keep=[capabilities.CAP_DAC_READ_SEARCH, capabilities.CAP_SETPCAP])

    from audit_reader_svc.servicer import DESCRIPTOR, MAX_REQUEST_BYTES, Servicer
    from cagework_core.rpc.server import serve

    cage_self(options)  # No capability from here on.
    reader = Reader(source, Limits(watches=arguments.watches))
    reader.start()
    serve(
        options,
        DESCRIPTOR,
        Servicer(reader),
        calls=arguments.calls,
        ends=[reader.failed],
        healthy=lambda: reader.hearing().gap is Gap.NONE,
        message_bytes=MAX_REQUEST_BYTES,
    )
    if reader.broken:
        raise CageworkError("the reader stopped because it could not take records: see its log")


def _share(directory: str) -> None:
    """Gives the socket to the readers' group. Only the system's directory is opened to it: others may hold more."""
    with contextlib.suppress(KeyError, OSError):  # No such group, or not root: then the socket is its owner's alone.
        group = grp.getgrnam(sockets.READER_GROUP).gr_gid
        os.setresgid(group, group, group)
        if directory == sockets.SYSTEM_READER_DIRECTORY:
            os.chown(directory, -1, group)
            os.chmod(directory, 0o750)


if __name__ == "__main__":
    run_service(main)
