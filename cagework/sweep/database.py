"""The last result of each recipe, in SQLite. Each is committed as it comes, so an interruption loses none."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from cagework.sweep.result import Result
from cagework_core import __version__
from cagework_core.errors import BadInput
from cagework_core.rpc import wire
from cagework_core.stubs import verdict_service_pb2
from cagework_core.text import show
from cagework_core.values.report import Report

APPLICATION_ID = int.from_bytes(b"cage")
VERSION = 1
_TABLE = """
CREATE TABLE results (
    recipe BLOB PRIMARY KEY,
    name TEXT NOT NULL,
    verdict TEXT NOT NULL,
    finished REAL NOT NULL,
    report BLOB NOT NULL,  -- A cagework.v1.Report message.
    key TEXT NOT NULL,
    host TEXT NOT NULL,
    seconds REAL NOT NULL,
    log BLOB NOT NULL
)"""
_BUSY_SECONDS = 60
_encode = wire.encoder(Report, verdict_service_pb2.Report.DESCRIPTOR)
_decode = wire.decoder(Report, verdict_service_pb2.Report.DESCRIPTOR)


def default_path() -> str:
    """Not in the cache, which the policy service may write: a row here stands in for a check."""
    base = os.environ.get("XDG_STATE_HOME", "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.local/state"), "cagework/sweep.sqlite")


class Database:
    def __init__(self, path: str) -> None:
        if not path:
            raise BadInput("--database is given but empty")
        self._path = path
        with self._explained():
            os.makedirs(os.path.dirname(os.path.abspath(path)), 0o700, exist_ok=True)
            os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))  # It holds the output of builds.
            self._connection = sqlite3.connect(os.path.abspath(path), timeout=_BUSY_SECONDS, isolation_level=None)
            self._adopt()

    def previous(self, recipe: bytes) -> Result | None:
        with self._explained():
            query = "SELECT report, key, host, seconds, log FROM results WHERE recipe = ? AND key != ''"
            row = self._connection.execute(query, (recipe,)).fetchone()
        try:
            return Result(recipe, _decode(row[0]), *row[1:]) if row else None
        except DecodeError, BadInput:  # Of a later release, or damaged: the recipe is checked again.
            return None

    def save(self, result: Result) -> None:
        report = result.report
        row = (result.recipe, report.name, report.verdict.value, time.time(), _encode(report))
        with self._explained():
            self._connection.execute(
                "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*row, result.key, result.host, result.seconds, result.log),
            )

    def close(self) -> None:
        self._connection.close()

    def _adopt(self) -> None:
        """Makes the table in an empty file. A file that holds anything else is left as it is."""
        with self._connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            owner, version, tables = connection.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if (owner, version, tables) == (0, 0, 0):
                connection.execute(_TABLE)
                connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {VERSION}")
            elif owner != APPLICATION_ID:
                raise self._refusal("the database of another program")
            elif version != VERSION:
                raise self._refusal(f"version {version} of the sweep database is unknown to cagework {__version__}")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._refusal(str(error)) from None
        except OSError as error:
            raise self._refusal(error.strerror or str(error)) from None

    def _refusal(self, cause: str) -> BadInput:
        return BadInput(f"{show(self._path)}: {cause}. Name another with --database.")
