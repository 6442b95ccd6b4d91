"""`cagework seccomp`: compile, show, evaluate or learn a syscall profile."""

import argparse
import sys

from cage_svc import api as cage
from cagework_core.errors import BadInput
from cagework_core.text import show
from policy_svc.api import load_profile, widen_for_loader


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(metavar="VERB", required=True)

    def verb(name: str, summary: str) -> argparse.ArgumentParser:
        return verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    compile_ = verb("compile", "write a profile's filter as a raw sock_filter array, as `bwrap --seccomp` takes")
    show_ = verb("show", "print a profile's rules and its program")
    eval_ = verb("eval", "say what a profile answers to one call, and by which rule")
    for each, action in (compile_, _compile), (show_, _show), (eval_, _eval):
        each.add_argument("profile", metavar="PROFILE", help="a shipped name, a policy file or an OCI JSON file")
        each.add_argument("--arch", choices=cage.architectures(), help="the target (default: this machine)")
        each.set_defaults(action=action, spawn=False)
    for each in show_, eval_:
        each.add_argument("--spawn", action="store_true", help="as `exec` and Spawn widen and restrict it")
    compile_.add_argument("-o", "--output", metavar="FILE", required=True, help="where the filter goes")
    eval_.add_argument("syscall", metavar="SYSCALL", help="a name or a number")
    eval_.add_argument("args", metavar="ARG", nargs="*", default=[], help="numbers or constants, joined by |")

    learn = verb("learn", "run the command after --, uncaged, and print the profile that it needed")
    learn.usage = "%(prog)s [-o FILE] -- COMMAND..."
    learn.add_argument("-o", "--output", metavar="FILE", help="write the profile here")
    learn.set_defaults(action=_learn, command=[])


def run(arguments: argparse.Namespace) -> int:
    status: int = arguments.action(arguments)
    return status


def _load(arguments: argparse.Namespace) -> cage.Inspection:
    policy = load_profile(arguments.profile)
    found = cage.inspect_filter(
        widen_for_loader(policy) if arguments.spawn else policy, arguments.arch, launched=arguments.spawn
    )
    for note in found.notes:
        print(f"cagework: note: {note}", file=sys.stderr)
    return found


def _compile(arguments: argparse.Namespace) -> int:
    _write(arguments.output, _load(arguments).encode())
    return 0


def _show(arguments: argparse.Namespace) -> int:
    explanation = _load(arguments).explain()
    if arguments.spawn:
        print("Added at spawn:", *(f"  {show(text)}" for text in _widening(arguments.profile)), "", sep="\n")
    print(*explanation, sep="\n")
    return 0


def _widening(profile: str) -> list[str]:
    policy = load_profile(profile)
    added = [line.text for line in widen_for_loader(policy).syscalls if line not in policy.syscalls]
    return [*added, f"{cage.LAUNCH.text}  # {cage.LAUNCH.origin}"]


def _eval(arguments: argparse.Namespace) -> int:
    print(*_load(arguments).evaluate([arguments.syscall, *arguments.args]), sep="\n")
    return 0


def _learn(arguments: argparse.Namespace) -> int:
    if not any(arguments.command[:1]):
        raise BadInput("learn needs a command: cagework seccomp learn -- COMMAND...")
    if arguments.output:
        _write(arguments.output, b"", "ab")  # Find out now, and not after the run, if it cannot be written.
    # Where the profile goes to standard output, it has that to itself.
    learned = cage.learn(arguments.command, output=1 if arguments.output else 2)
    if arguments.output:
        _write(arguments.output, learned.profile.encode())
    else:
        print(learned.profile, end="")
    for warning in learned.warnings:
        print(f"cagework: note: {warning}", file=sys.stderr)
    return learned.status


def _write(path: str, content: bytes, mode: str = "wb") -> None:
    try:
        with open(path, mode) as file:
            file.write(content)
    except OSError as error:
        raise BadInput(f"cannot write {show(path)}: {error.strerror}") from None
