"""The policy service. It holds no privilege: it reads files, and writes nothing but its cache."""

from cagework_core.service import parse_options, run_service


def main() -> None:
    options, _ = parse_options("policy")

    from cagework_core.rpc.server import serve
    from cagework_core.self_cage import cage_self
    from policy_svc import cache
    from policy_svc.servicer import DESCRIPTOR, PolicyService

    cache.secret()  # The keyring is out of reach afterwards.
    cage_self(options, readable=["/"], writable=[cache.directory()])
    serve(options, DESCRIPTOR, PolicyService())


if __name__ == "__main__":
    run_service(main)
