"""How a service cages itself: no capability, Landlock for files, and seccomp for the rest."""

import contextlib
import logging
import os
import sys
import traceback
from collections.abc import Sequence

from cagework_core import telemetry
from cagework_core.errors import CageworkError, Unsupported
from cagework_core.linux import capabilities, landlock
from cagework_core.linux.libc import MACHINE
from cagework_core.linux.seccomp import install_filter
from cagework_core.service import Options

FILTERS = os.path.join(os.path.dirname(__file__), "filters.tsv")

_READ = landlock.READ_FILE | landlock.READ_DIR
_CHANGE = landlock.WRITE_FILE | landlock.TRUNCATE | landlock.MAKE_REG | landlock.MAKE_DIR | landlock.REMOVE_FILE
_LISTEN = landlock.MAKE_SOCK | landlock.REMOVE_FILE
_SEED = "/dev/urandom"  # gRPC aborts without it.

Path = str | bytes


def cage_self(options: Options, *, readable: Sequence[Path] = (), writable: Sequence[Path] = ()) -> None:
    """Drops every capability and confines this process for good. Call it after all imports, just before `serve`.

    What is left: reading the `readable` trees, changing the `writable` ones, which are made if need be, listening in
    the service's directory, and the descriptors that are open already. A tree that cannot be opened grants nothing.
    The .policy files beside this one say which system calls each service keeps.

    A service that reads files keeps CAP_DAC_READ_SEARCH in the one case where it could not work without: root started
    it in a closed home, or installed it in one.
    """
    if len(os.listdir("/proc/self/task")) != 1:
        raise CageworkError(f"the {options.name} service started a thread before it caged itself")
    # Logging a fault imports modules on first use, when they can no longer be read.
    traceback.format_exception(AttributeError(name="ä", obj=os))
    abi = landlock.abi()
    programs = [read_filter(name) for name in ([options.name] if abi > 0 else ["no-landlock", options.name])]
    os.umask(0o007 if options.name == "reader" else 0o077)  # Connecting takes the right to write to the socket.
    keep = capabilities.needed_to_read(os.path.dirname(FILTERS), sys.prefix, os.curdir) if readable else ()
    capabilities.drop_capabilities(keep)
    if keep:
        telemetry.log("keeps CAP_DAC_READ_SEARCH", logging.WARNING, why="root started it in a closed directory")
    if abi > 0:
        for directory in writable:
            with contextlib.suppress(OSError):
                os.makedirs(directory, 0o700, exist_ok=True)
        rules: list[tuple[Path, int]] = [(options.directory, _LISTEN), (_SEED, _READ)]
        _restrict(abi, rules + [(path, _READ) for path in readable] + [(path, _READ | _CHANGE) for path in writable])
    else:
        telemetry.log("caged by seccomp alone", logging.WARNING, found=landlock.describe(abi))
    for program in programs:
        install_filter(program)


def read_filter(name: str) -> bytes:
    with open(FILTERS) as table:
        for line in table:
            if line.startswith(f"{name}\t{MACHINE}\t"):
                return bytes.fromhex(line.split("\t")[2])
    raise Unsupported(f"the {name} service has no seccomp filter for {MACHINE}")


def _restrict(abi: int, rules: list[tuple[Path, int]]) -> None:
    ruleset = landlock.Ruleset(landlock.offered(abi))
    for path, rights in rules:
        try:
            target = os.open(path, os.O_PATH)
        except OSError:
            continue
        ruleset.allow(target, rights)
        os.close(target)
    # Libraries probe files that they can do without, and the host's audit log is no place for that.
    ruleset.restrict_self(landlock.LOG_SAME_EXEC_OFF if abi >= landlock.AUDIT_ABI else 0)
