"""`cagework exec`"""

import argparse
import os
import signal
import sys

from cage_svc import api as cage
from cagework.profiles import NETWORKS, make_request, working_directory
from cagework_core.errors import BadInput
from policy_svc import api as policy


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION...] -- COMMAND..."
    parser.epilog = "The command's own libraries are granted. Other programs that it runs need --ro, such as --ro /usr."
    parser.add_argument("--profile", metavar="NAME", help="pre-auth, sftp-worker, session (the default), or a file")
    for option, metavar, summary in (
        ("--policy", "FILE", "more policy lines"),
        ("--ro", "PATH", "read and execute this file, or all below this directory"),
        ("--rw", "PATH", "also write, create, remove and rename there"),
    ):
        parser.add_argument(option, action="append", default=[], metavar=metavar, help=f"{summary} (repeats)")
    parser.add_argument("--network", choices=NETWORKS, help="default: the policy's, which is none in shipped profiles")
    parser.add_argument("--isolate", action="store_true", help="add user, mount, pid, network, IPC and UTS namespaces")
    parser.add_argument("--fd", action="append", default=[], type=int, metavar="N", help="inherit N besides 0, 1 and 2")
    parser.add_argument("--unconfined", metavar="REASON", help="run with no cage at all, and log that")
    parser.set_defaults(command=[])


def run(arguments: argparse.Namespace) -> int:
    try:
        status = _run(arguments, [os.fsencode(word) for word in arguments.command])
    except cage.NotStarted as error:
        print(f"cagework: {error}", file=sys.stderr)
        return error.status
    if status == 128 + signal.SIGSYS:  # A shell would have said "Bad system call".
        print(
            "cagework: killed for a call that the profile forbids. `cagework seccomp learn` lists a command's calls",
            file=sys.stderr,
        )
    return status


def _run(arguments: argparse.Namespace, words: list[bytes]) -> int:
    if not any(words[:1]):
        raise BadInput("no command to run: cagework exec [OPTION...] -- COMMAND...")
    program = cage.find_program(words[0], os.environb, working_directory())
    if arguments.unconfined is not None:
        cage.announce_opt_out(arguments.unconfined, words)
        resolved = None
    else:
        options = {name: getattr(arguments, name) for name in ("ro", "rw", "network")}
        request = make_request(
            arguments.profile, policy=arguments.policy, programs=[program], env=os.environb, **options
        )
        resolved = policy.resolve_profile(request)
    return cage.run(
        resolved,
        program,
        words,
        isolate=arguments.isolate,
        descriptors=arguments.fd,
        remember=policy.remember,
        note=lambda text: print(f"cagework: note: {text}", file=sys.stderr),
    )
