"""enter_domain.py [FILE...] -- COMMAND...: a cage at its barest. It is denied each file, then runs the command."""

import contextlib
import os
import sys

from cagework_core.linux import landlock

if __name__ == "__main__":
    split = sys.argv.index("--")
    files = sys.argv[1:split]
    command = sys.argv[split + 1 :]
    ruleset = landlock.Ruleset(landlock.offered(landlock.abi()))
    for path in ("/usr", "/etc/ld.so.cache", "/proc", "/dev/urandom", command[0]):
        ruleset.allow(os.open(path, os.O_PATH), landlock.EXECUTE | landlock.READ_FILE | landlock.READ_DIR)
    ruleset.restrict_self(landlock.LOG_NEW_EXEC_ON)
    for file in files:
        with contextlib.suppress(PermissionError):
            os.open(file, os.O_RDONLY)
    os.execve(command[0], command, {"LC_ALL": "C", "TZ": "UTC0"})
