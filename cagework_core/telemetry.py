"""What a service tells its operator: counters, which `doctor` shows, and a log of one JSON object a line.

Neither may hold a secret: no handle, nonce or ticket.
"""

import collections
import json
import logging
import threading
import time
from collections.abc import Callable

LEVELS = ("debug", "info", "warning", "error")

_logger = logging.getLogger("cagework")
_lock = threading.Lock()
_counts: collections.Counter[str] = collections.Counter()
_gauges: dict[str, Callable[[], int]] = {}


def count(name: str, amount: int = 1) -> None:
    with _lock:
        _counts[name] += amount


def gauge(name: str, read: Callable[[], int]) -> None:
    """Adds a counter whose value is read whenever someone asks."""
    with _lock:
        _gauges[name] = read


def snapshot() -> dict[str, int]:
    with _lock:
        counts, gauges = dict(_counts), dict(_gauges)
    return counts | {name: read() for name, read in gauges.items()}


def log(event: str, level: int = logging.INFO, /, *, traceback: bool = False, **fields: object) -> None:
    _logger.log(level, event, exc_info=traceback, extra={"fields": fields})


def start_log(service: str, level: str) -> None:
    """Sends this process's log, that of its libraries too, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json(service))
    logging.basicConfig(level=level.upper(), handlers=[handler])


class _Json(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created)) + f".{int(record.msecs):03}Z"
        line = {"time": moment, "level": record.levelname.lower(), "service": self._service}
        line |= {"event": record.getMessage(), **getattr(record, "fields", {})}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)
