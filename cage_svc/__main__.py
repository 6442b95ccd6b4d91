"""The cage service. Its launcher keeps what it needs to make cages, and this process keeps nothing."""

from cage_svc.launcher.handle import LauncherHandle
from cagework_core.service import parse_options, run_service


def main() -> None:
    options, _ = parse_options("cage")
    launcher = LauncherHandle()  # Before gRPC's threads, and before our own cage, which a child would inherit.

    from cage_svc.servicer import CageServicer
    from cagework_core.rpc.server import serve
    from cagework_core.self_cage import cage_self
    from cagework_core.stubs import cage_service_pb2

    cage_self(options)
    serve(options, cage_service_pb2.DESCRIPTOR.services_by_name["Cage"], CageServicer(launcher), ends=[launcher.death])


run_service(main)
