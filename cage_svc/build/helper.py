"""A second process for the steps before a build that are long enough to share out."""

import marshal
import os
from collections.abc import Callable, Iterator
from typing import Any

from cagework_core.errors import CageworkError
from cagework_core.linux.descriptors import open_memory_file

_SHARES = 128


def deal(total: int) -> Iterator[int]:
    """The numbers below `total`. Each goes to one of the processes that have inherited the iterator."""
    turns, dealer = os.pipe()
    os.write(dealer, bytes(range(_SHARES)))
    os.close(dealer)

    def take() -> Iterator[int]:
        while turn := os.read(turns, 1):
            yield from range(turn[0] * total // _SHARES, (turn[0] + 1) * total // _SHARES)
        os.close(turns)

    return take()


class Helper:
    """Starts at once. One that is never waited for ends with the supervisor's pid namespace."""

    def __init__(self, task: str, work: Callable[[], Any]) -> None:
        self._task = task
        self._handed_back = open_memory_file(b"result")
        self._pid = os.fork()
        if self._pid == 0:
            try:
                with open(self._handed_back, "wb") as file:
                    marshal.dump(work(), file)
                os._exit(0)
            finally:
                os._exit(1)

    def result(self) -> Any:
        """What the work returned, which must be plain data."""
        with open(self._handed_back, "rb") as file:
            if os.waitpid(self._pid, 0)[1]:
                raise CageworkError(f"cannot {self._task}: a helping process failed")
            file.seek(0)
            return marshal.loads(file.read())
