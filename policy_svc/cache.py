"""A disk cache that cannot go stale: an entry carries the stamps of all that it was derived from."""

import contextlib
import contextvars
import functools
import marshal
import os
import time
import zlib
from _blake2 import blake2b  # hashlib's own, without the start-up time of OpenSSL.
from collections.abc import Callable, Iterator
from typing import Any, cast

from cagework_core import __version__
from cagework_core.linux import keyring
from cagework_core.stamps import is_settled

MAX_BYTES = 256 << 20
MAX_ENTRIES = 8192
_SUFFIX = ".entry"
_SEAL_BYTES = 32

Watch = Callable[[bytes], None]
_Stamp = tuple[int, int, int, int, int] | None
Stamps = dict[bytes, _Stamp]

_authentic_only = contextvars.ContextVar("authentic_only", default=False)
_until_trim = 0  # The bytes that this process may write before it looks at the cache's size again.


def cached[T](key: tuple[object, ...], derive: Callable[[Watch], T]) -> T:
    """What `derive(watch)` gives, from the cache if nothing that it watched has changed since.

    `derive` calls `watch(host_path)` before it reads a file, lists a directory or relies on a path's absence. A
    symlink is not followed, so watch `Resolved.host`. The key and the value are plain data, as `marshal` takes it.
    """
    return entry(key, derive)[0]


def entry[T](key: tuple[object, ...], derive: Callable[[Watch], T]) -> tuple[T, Stamps | None]:
    """What `cached` gives, with its stamps. There are none if a file is too young for its stamp to be trusted."""
    label = repr((__version__, marshal.version, bool(secret()), key)).encode()
    path = os.path.join(directory(), f"{zlib.crc32(label):08x}{_SUFFIX}")
    if (secret() or not _authentic_only.get()) and (loaded := _load(path, label)):
        return cast(tuple[T, Stamps], loaded)

    started = time.time_ns()
    stamps: Stamps = {}

    def watch(host: bytes) -> None:
        if host not in stamps:
            stamps[host] = _stamp(host)

    value = derive(watch)
    if not all(is_settled(stamp[4], started) for stamp in stamps.values() if stamp):
        return value, None
    _store(path, marshal.dumps(cast(Any, (label, stamps, value))))
    return value, stamps


@functools.cache
def secret() -> bytes:
    """The key of the entries' seals. A worker may be granted this directory, but no cage lets it use a keyring."""
    return keyring.account_secret(b"cagework:cache")


@contextlib.contextmanager
def authentic_only() -> Iterator[None]:
    """Where there is no secret, and so a worker could have forged an entry, none is read meanwhile."""
    token = _authentic_only.set(True)
    try:
        yield
    finally:
        _authentic_only.reset(token)


def is_fresh(stamps: Stamps) -> bool:
    return all(_stamp(host) == stamp for host, stamp in stamps.items())


def directory() -> str:
    if chosen := os.environ.get("CAGEWORK_CACHE"):
        return chosen
    base = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "cagework")


def _stamp(host: bytes) -> _Stamp:
    try:
        status = os.lstat(host)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _load(path: str, label: bytes) -> tuple[object, Stamps] | None:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            # Entries decide what a cage grants, so one that another account could have written is not believed.
            if status.st_uid != os.geteuid() or status.st_mode & 0o022 or status.st_size > MAX_BYTES:
                return None
            data = memoryview(file.readall())
        if data[:_SEAL_BYTES] != _seal(data[_SEAL_BYTES:]):
            return None
        stored_label, stamps, value = marshal.loads(data[_SEAL_BYTES:])
    except OSError, EOFError, ValueError, TypeError:
        return None
    return (value, stamps) if stored_label == label and is_fresh(stamps) else None


def _seal(data: bytes | memoryview) -> bytes:
    return blake2b(data, digest_size=_SEAL_BYTES, key=secret()).digest()


def _store(path: str, data: bytes) -> None:
    global _until_trim  # noqa: PLW0603
    folder = os.path.dirname(path)
    draft = os.path.join(folder, os.urandom(8).hex() + _SUFFIX)  # If a crash leaves it, it ages out like any entry.
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines((_seal(data), data))
        os.replace(draft, path)
        _until_trim -= max(len(data), MAX_BYTES // MAX_ENTRIES)
        if _until_trim < 0:
            _until_trim = MAX_BYTES // 8
            _trim(folder)
    except OSError:
        return  # A cache that cannot be written only costs time.


def _trim(folder: str) -> None:
    """Drops the oldest entries beyond the limits."""
    entries = [entry for entry in os.scandir(folder) if entry.name.endswith(_SUFFIX)]
    entries.sort(key=lambda entry: entry.stat(follow_symlinks=False).st_mtime_ns, reverse=True)
    total = 0
    for count, entry in enumerate(entries, 1):
        total += entry.stat(follow_symlinks=False).st_size
        if count > MAX_ENTRIES or total > MAX_BYTES:
            os.unlink(entry.path)
