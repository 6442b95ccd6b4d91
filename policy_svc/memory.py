"""The large entries of the cache, kept in memory too, and derived once however many threads ask."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast

from policy_svc import cache

_MAX_ENTRIES = 16


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.value: Any = None
        self.stamps: cache.Stamps | None = None


def remembered[T](key: tuple[object, ...], derive: Callable[[cache.Watch], T]) -> T:
    """As `cache.cached`. The value is shared between threads, so nobody may change it."""
    slot = _slot(repr(key))
    with slot.lock:
        if slot.stamps is None or not cache.is_fresh(slot.stamps):
            slot.value, slot.stamps = cache.entry(key, derive)
        return cast(T, slot.value)


@lru_cache(maxsize=_MAX_ENTRIES)
def _slot(label: str) -> _Slot:
    return _Slot()
