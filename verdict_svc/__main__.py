"""The verdict service. It holds no privilege, and opens no file once it has started."""

import gc

from cagework_core.service import parse_options, run_service


def main() -> None:
    options, _ = parse_options("verdict")

    from cagework_core.rpc.server import serve
    from cagework_core.self_cage import cage_self
    from verdict_svc.servicer import DESCRIPTOR, VerdictService

    service = VerdictService()
    gc.set_threshold(100_000)  # A large case is many tuples and no cycle, and each collection would visit them again.
    cage_self(options)
    serve(options, DESCRIPTOR, service)


if __name__ == "__main__":
    run_service(main)
