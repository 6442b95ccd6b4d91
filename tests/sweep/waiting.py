"""Watching a sweep that is still running."""

import contextlib
import sqlite3
import time


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def saved(database):
    """The names of the recipes that have a result."""
    try:
        with contextlib.closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
            return [name for (name,) in connection.execute("SELECT name FROM results ORDER BY name")]
    except sqlite3.OperationalError:  # The sweep has not made it yet.
        return []
