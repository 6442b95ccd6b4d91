"""Pytest plugin: turns audit on for the session, and lets tests marked `audit_settings` run alone on the host."""

import contextlib
import fcntl

import pytest

from tests.support.command import cagework

LOCK = "/run/lock/cagework-tests"
SETTINGS = ("backlog_limit", "rate_limit", "enabled")

_held = []


@contextlib.contextmanager
def turn(exclusive):
    """flock lets sharers overtake a waiter without end, so all pass a gate, which the waiter keeps shut."""
    with open(f"{LOCK}.gate", "a") as gate, open(f"{LOCK}.lock", "a") as lock:
        fcntl.flock(gate, fcntl.LOCK_EX)
        fcntl.flock(lock, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        fcntl.flock(gate, fcntl.LOCK_UN)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # Closing is not enough: a child forked by the test shares the lock.


@contextlib.contextmanager
def settings_restored():
    from cagework.host import audit_control

    before = audit_control.read_status()
    try:
        yield
    finally:
        after = audit_control.read_status()
        for name in SETTINGS:
            if getattr(after, name) != getattr(before, name):
                audit_control.change(name, getattr(before, name))


@pytest.fixture(scope="session", autouse=True)
def audit_is_on():
    result = cagework("setup")
    assert result.returncode == 0, f"the tests need root, and a kernel with audit: {result.stderr}"


def runs_alone(item):
    return item is not None and item.get_closest_marker("audit_settings") is not None


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    """Around the fixtures of every scope too, and outside the test's time limit. A test must not take a turn itself."""
    if not _held:
        _held.append(contextlib.ExitStack())
        _held[0].enter_context(turn(runs_alone(item)))
    try:
        return (yield)
    finally:
        if not (runs_alone(item) and runs_alone(nextitem)):  # Each exclusive turn first waits for all others to end.
            _held.pop().close()


@pytest.fixture(autouse=True)
def audit_settings_restored(request, audit_is_on):
    with settings_restored() if runs_alone(request.node) else contextlib.nullcontext():
        yield
