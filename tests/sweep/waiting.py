"""Watching a sweep that is still running."""

import contextlib
import sqlite3


def saved(database):
    """The names of the recipes that have a result."""
    try:
        with contextlib.closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
            return [name for (name,) in connection.execute("SELECT name FROM results ORDER BY name")]
    except sqlite3.OperationalError:  # The sweep has not made it yet.
        return []
