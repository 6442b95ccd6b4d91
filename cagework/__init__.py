"""Cages Linux processes, and proves builds hermetic. Importing this package imports no gRPC."""

from cagework_core import __version__
from cagework_core.errors import BadInput, CageworkError, Exhausted, Refused, Unavailable, Unsupported

TYPE_CHECKING = False  # Importing typing would double the start-up time of `cagework --help`.
if TYPE_CHECKING:
    from cagework.client import Client
    from cagework.confinement import confine

__all__ = [
    "BadInput",
    "CageworkError",
    "Exhausted",
    "Refused",
    "Unavailable",
    "Unsupported",
    "__version__",
    "confine",
    "connect",
]


def connect() -> Client:
    """A client of the services that are running, which starts private ones in place of any that are not."""
    from cagework.client import Client

    return Client()


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """`confine` is imported on first use, since every command pays for what this module imports."""
        if name != "confine":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from cagework.confinement import confine

        return confine
