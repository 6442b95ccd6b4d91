"""The verdict service. It holds no privilege, and opens no file once it has started."""

from cagework_core.service import parse_options, run_service


def main() -> None:
    options, _ = parse_options("verdict")

    from cagework_core.rpc.server import serve
    from verdict_svc.servicer import DESCRIPTOR, VerdictService

    serve(options, DESCRIPTOR, VerdictService())


if __name__ == "__main__":
    run_service(main)
