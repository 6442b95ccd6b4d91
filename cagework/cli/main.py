"""Finds the command, runs it, and turns every failure into one line and an exit status."""

import argparse
import gc
import importlib
import io
import os
import sys

from cagework_core import __version__, garbage
from cagework_core.errors import BadInput, CageworkError

TYPE_CHECKING = False  # Importing typing would double the start-up time of `--help`.
if TYPE_CHECKING:
    from typing import NoReturn

COMMANDS = {
    "check": "build in the cage, and judge",
    "survey": "build with the root readable, and list what was used",
    "fix": "find the declarations that make a recipe hermetic",
    "cleanroom": "build with undeclared files absent",
    "policy": "print the policy derived for a build",
    "why": "say what grants a path, or who provides it",
    "classify": "judge saved evidence again, without building",
    "sweep": "check many recipes",
    "closure": "list all that programs load",
    "exec": "run a command under a profile",
    "seccomp": "compile, show, evaluate or learn a syscall profile",
    "setup": "turn the kernel's audit on, once per boot, as root",
    "doctor": "try what works on this host",
    "up": "run the services in the foreground",
    "completion": "print a shell's completion script",
}
# These exit with their command's own status, so cagework's failures take a number that commands rarely use.
_WRAPPERS = ("exec", "cleanroom", "survey")
_BAD_INPUT, _FAILED, _WRAPPER_FAILED, _INTERRUPTED = 2, 4, 125, 130


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")


def make_parser(configured: list[str]) -> Parser:
    """Only the configured commands are imported, so that each pays for its own start-up alone."""
    parser = Parser(prog="cagework", description="Cage Linux processes, and prove builds hermetic.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"cagework {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in configured or COMMANDS:
        summary = COMMANDS[name]
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)
        if configured:
            module = importlib.import_module(f"cagework.cli.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def run(words: list[str]) -> int:
    """Runs a command. What follows `--` is not parsed: a command that sets the default `command=[]` gets it there."""
    split = words.index("--") if "--" in words else len(words)
    parser = make_parser([name for name in words[:1] if name in COMMANDS])
    arguments, strays = parser.parse_known_args(words[:split])
    if hasattr(arguments, "command"):
        if strays:
            raise BadInput(f'"{strays[0]}" is not an option of `cagework {words[0]}`. The command to run goes after --')
        arguments.command = [*(arguments.command or ()), *words[split + 1 :]]
    else:
        arguments = parser.parse_args(words)
    status: int = arguments.run(arguments)
    sys.stdout.flush()
    return status


def main() -> NoReturn:
    words = sys.argv[1:]
    garbage.collect_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Reports and policies are UTF-8, whatever the locale.
    try:
        status = run(words)
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except Exception as error:
        _explain(error)
        if words and words[0] in _WRAPPERS:
            status = _WRAPPER_FAILED
        else:
            status = _BAD_INPUT if isinstance(error, BadInput) else _FAILED
    gc.freeze()  # Else the interpreter's exit would look for garbage in every module that was imported.
    sys.exit(status)


def _explain(error: Exception) -> None:
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Else Python tries again at exit, and makes the status 120.
    if isinstance(error, BrokenPipeError):
        return
    if os.environ.get("CAGEWORK_DEBUG"):
        sys.excepthook(type(error), error, error.__traceback__)
    known = isinstance(error, CageworkError | OSError)
    message = str(error) if known else f"internal error: {error!r}. CAGEWORK_DEBUG=1 shows where."
    print("cagework:", "".join(char if char.isprintable() else repr(char)[1:-1] for char in message), file=sys.stderr)
