"""A secret in the account's kernel keyring: one place that no grant of a path reaches."""

import contextlib
import ctypes
import os

from cagework_core.linux.libc import syscall

_THREAD_KEYRING, _USER_KEYRING = -1, -4
_SETPERM, _LINK, _UNLINK, _SEARCH, _READ = 5, 8, 9, 10, 11
_ALL_FOR_THE_OWNER = 0x3F3F0000
_SIZE = 32


def account_secret(name: bytes) -> bytes:
    """Random bytes that stay the same for this account until the next boot. Empty where keyrings are refused."""
    try:
        try:
            key = syscall("keyctl", _SEARCH, _USER_KEYRING, b"user", name, 0)
        except OSError:
            key = _create(name)
        secret = ctypes.create_string_buffer(_SIZE)
        return secret.raw if syscall("keyctl", _READ, key, secret, _SIZE) == _SIZE else b""
    except OSError:
        return b""


def _create(name: bytes) -> int:
    """Only a possessor may open a key to its owner, and a process does not always possess its account's keyring."""
    key = syscall("add_key", b"user", name, os.urandom(_SIZE), _SIZE, _THREAD_KEYRING)
    try:
        syscall("keyctl", _SETPERM, key, _ALL_FOR_THE_OWNER)
        syscall("keyctl", _LINK, key, _USER_KEYRING)
    finally:
        with contextlib.suppress(OSError):
            syscall("keyctl", _UNLINK, key, _THREAD_KEYRING)
    return key
