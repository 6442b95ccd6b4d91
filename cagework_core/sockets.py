"""Where the services listen."""

import os
import pwd

SERVICES = ("reader", "policy", "cage", "verdict")
SYSTEM_READER_DIRECTORY = "/run/cagework-reader"
SYSTEM_INSTANCES = "/run/cagework"
DESCRIPTORS = "cage-descriptors"  # The cage service's second socket.
READER_GROUP = "cagework"


def socket_path(directory: str, name: str) -> str:
    return os.path.join(directory, f"{name}.sock")


def ceiling_mark(directory: str) -> str:
    """A file that says that the cage service here has a ceiling. It stays when the service ends."""
    return os.path.join(directory, "cage.has-ceiling")


def search_path(service: str) -> list[str]:
    """The directories in which a client looks for a service, in order."""
    chosen = [os.path.abspath(directory)] if (directory := os.environ.get("CAGEWORK_DIR")) else []
    if service == "reader":
        return [*chosen, SYSTEM_READER_DIRECTORY]
    try:
        return [*chosen, os.path.join(SYSTEM_INSTANCES, pwd.getpwuid(os.geteuid()).pw_name)]
    except KeyError:
        return chosen


def known_directories(*more: str) -> tuple[bytes, ...]:
    """The real paths of the directories in which this process knows that instances listen."""
    named = (SYSTEM_INSTANCES, os.environ.get("CAGEWORK_DIR", ""), *more)
    return tuple(os.path.realpath(os.fsencode(directory)) for directory in named if os.path.isdir(directory))


def address(path: str) -> str:
    """A name for the socket that fits in a sockaddr_un and in a URI. It may keep one descriptor open for good."""
    if len(path) < 100 and path.isascii() and path.translate(str.maketrans("/._-@", "aaaaa")).isalnum():
        return path
    directory, name = os.path.split(path)
    if directory not in _held:
        _held[directory] = os.open(directory, os.O_PATH | os.O_DIRECTORY)
    return f"/proc/self/fd/{_held[directory]}/{name}"


_held: dict[str, int] = {}
