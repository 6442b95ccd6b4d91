"""What a filter answers. An action is the kernel's own return value."""

import errno

from cagework_core.errors import BadInput
from cagework_core.text import quote, suggest

KILL = 0x80000000
KILL_THREAD = 0x00000000
TRAP = 0x00030000
ERRNO = 0x00050000
LOG = 0x7FFC0000
ALLOW = 0x7FFF0000

MAX_ERRNO = 4095
BY_WORD = {"allow": ALLOW, "log": LOG, "trap": TRAP, "kill": KILL, "kill-thread": KILL_THREAD}

_ERRNOS: dict[str, int] = {name: number for name, number in vars(errno).items() if name.startswith("E")}
_WORDS = {action: word for word, action in BY_WORD.items()}
_ALIASES = ("ENOTSUP", "EDEADLOCK", "EWOULDBLOCK")
_ERRNO_NAMES = {number: name for name, number in _ERRNOS.items() if name not in _ALIASES}
_KIND = 0xFFFF0000


def errno_action(name: str) -> int:
    if name in _ERRNOS:
        return ERRNO | _ERRNOS[name]
    if name.isdecimal() and len(name) <= 4 and int(name) <= MAX_ERRNO:
        return ERRNO | int(name)
    raise BadInput(
        f"an errno is a name such as EPERM or a number up to {MAX_ERRNO}, not {quote(name)}.{suggest(name, _ERRNOS)}"
    )


def permits(action: int) -> bool:
    """Whether the call goes ahead."""
    return action in (ALLOW, LOG)


def stricter(earlier: int, later: int) -> int:
    """What the kernel would answer with two stacked filters: of two errnos, the later."""
    return min(later, earlier, key=lambda action: (action & _KIND) ^ KILL)  # It compares them as signed numbers.


def describe(action: int) -> str:
    if action & _KIND == ERRNO:
        number = action - ERRNO
        return f"errno {_ERRNO_NAMES.get(number, number)}"
    return _WORDS.get(action, hex(action))
