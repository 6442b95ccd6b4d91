"""attempts.py NAME: cages itself as that service, or as none, and prints how each attempt ended, as JSON."""

import array  # noqa: F401  # For `socket`, as in the cage service.
import errno
import json
import os
import socket
import sys
import tempfile
import threading
import traceback

from cagework_core.self_cage import cage_self
from cagework_core.service import Options


def listen(path):
    server = socket.socket(socket.AF_UNIX)
    server.bind(path)
    server.listen()
    return server


def pass_a_descriptor():
    one, other = socket.socketpair()
    socket.send_fds(one, [b"x"], [os.pipe()[0]])
    socket.recv_fds(other, 1, 1)


def run_a_thread():
    thread = threading.Thread()
    thread.start()
    thread.join()


def execute():
    try:
        os.execv("/", ["/"])
    except PermissionError as error:  # A directory is EACCES, once the call gets as far as looking at it.
        if error.errno != errno.EACCES:
            raise


def write_cache():
    os.mkdir("cache/part")
    open("cache/part/new", "w").close()
    os.replace("cache/part/new", "cache/part/entry")


def explain_a_fault():
    """Python imports some of what this needs on first use."""
    try:
        os.päth  # noqa: B018
    except AttributeError:
        traceback.format_exc()


ATTEMPTS = {
    "traceback": explain_a_fault,
    "thread": run_a_thread,
    "pass": pass_a_descriptor,
    "listen": lambda: listen("sockets/second.sock"),
    "read": lambda: open("file").close(),
    "cache": write_cache,
    "write": lambda: open("file", "a").close(),
    "truncate": lambda: os.truncate("file", 0),
    "open to truncate": lambda: os.open("file", os.O_RDONLY | os.O_TRUNC),
    "chmod": lambda: os.chmod("file", 0o600),
    "utime": lambda: os.utime("file"),
    "remove": lambda: os.unlink("file"),
    "connect": lambda: socket.socket(socket.AF_UNIX).connect("neighbour.sock"),
    "datagram": lambda: socket.socketpair(type=socket.SOCK_DGRAM),
    "tcp": socket.socket,
    "signal": lambda: os.kill(os.getppid(), 0),
    "fork": lambda: os.fork() or os._exit(0),
    "exec": execute,
}


def outcome(attempt):
    try:
        attempt()
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


if __name__ == "__main__":
    os.chdir(tempfile.mkdtemp(dir="."))
    os.mkdir("sockets")
    os.mkdir("cache")
    open("file", "w").close()
    with listen("neighbour.sock"):
        if (name := sys.argv[1]) != "none":
            trees = {"readable": ["/"], "writable": ["cache"]} if name == "policy" else {}
            cage_self(Options(name, "sockets", lifeline=False), **trees)
        print(json.dumps({name: outcome(attempt) for name, attempt in ATTEMPTS.items()}))
