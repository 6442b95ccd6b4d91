"""`python -m cagework.host.cage --ceiling FILE ...`: the cage service under a ceiling.

That service reads no policy text, so this resolves the file and then becomes the service, in the same process.
"""

import argparse
import os
import sys

from cage_svc.api import dump_ceiling
from cagework.profiles import make_request
from cagework_core import sockets
from cagework_core.linux.descriptors import open_memory_file
from cagework_core.service import run_service
from policy_svc.api import resolve_profile, widen_for_loader


def resolve_ceiling(file: str, directory: str) -> bytes:
    """It is widened as every worker's policy is, so that a ceiling admits workers of its own profile."""
    sockets.mark_ceiling(directory)  # First, or a mistake in the file would leave clients with no ceiling at all.
    return dump_ceiling(widen_for_loader(resolve_profile(make_request(policy=[file]))))


def main() -> None:
    parser = argparse.ArgumentParser(epilog="Other options go to `python -m cage_svc`.", allow_abbrev=False)
    parser.add_argument("--ceiling", required=True, metavar="FILE", help="a policy that no request may exceed")
    parser.add_argument("--dir", required=True, help="the directory of the socket")
    arguments, others = parser.parse_known_args()
    others = [f"--dir={arguments.dir}", *others]
    with open(open_memory_file(b"ceiling"), "w+b") as file:
        file.write(resolve_ceiling(arguments.ceiling, arguments.dir))
        file.seek(0)
        os.set_inheritable(file.fileno(), True)
        os.execv(sys.executable, [sys.executable, "-P", "-m", "cage_svc", "--ceiling-fd", str(file.fileno()), *others])


if __name__ == "__main__":
    run_service(main)
