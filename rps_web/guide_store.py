"""Keeps the guides that were played through the web server, and which of their runs are unfinished.

The broker holds results and logs, but a log has only the rounds that were sent. With the guide, a
run can be resumed or played again. A name has at most two guides: that of its current run, and
that of its last result. As in a `state` message, a guide is identified by its length and checksum.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pydantic import ValidationError

from rps_core.errors import BadInput
from rps_core.messages import State
from rps_live.storage import FileFormat, StorageError
from simulator.guide import Guide

MAX_ROUNDS = 100_000_000  # in all the kept guides together, at a byte each

GUIDES_FILE = FileFormat(
    "guides.sqlite3",
    """
    CREATE TABLE guides (
        prefix TEXT NOT NULL,
        name TEXT NOT NULL,
        rounds INTEGER NOT NULL,
        checksum INTEGER NOT NULL,
        finished_run TEXT, -- the last run of this guide that is known to have finished
        codes BLOB NOT NULL, -- a digit for each round, as in the log
        PRIMARY KEY (prefix, name, rounds, checksum)
    );
    CREATE TABLE unfinished_runs (
        prefix TEXT NOT NULL,
        name TEXT NOT NULL,
        state TEXT NOT NULL, -- the run's first `state` message, as JSON
        PRIMARY KEY (prefix, name)
    );
    """,
)
_NAME = "prefix = ? AND name = ?"
_GUIDE = f"{_NAME} AND rounds = ? AND checksum = ?"


class GuideId(NamedTuple):
    rounds: int
    checksum: int


def guide_id(source: Guide | State) -> GuideId:
    if isinstance(source, State):
        return GuideId(source.rounds, source.checksum)
    return GuideId(len(source), source.checksum(len(source)))


class GuideStore:
    """The guides of one topic prefix. Each method that writes may raise `StorageError`."""

    def __init__(self, database: sqlite3.Connection, prefix: str) -> None:
        self._database, self._prefix = database, prefix

    def finished_runs(self, name: str) -> dict[GuideId, str | None]:
        """The guides that are kept under this name, each with its last finished run."""
        query = f"SELECT rounds, checksum, finished_run FROM guides WHERE {_NAME}"
        rows = self._database.execute(query, (self._prefix, name))
        return {GuideId(rounds, checksum): run for rounds, checksum, run in rows}

    def load(self, name: str, guide: GuideId) -> Guide | None:
        query = f"SELECT codes FROM guides WHERE {_GUIDE}"
        row = self._database.execute(query, (self._prefix, name, *guide)).fetchone()
        loaded = row and Guide(row[0])
        # SQLite does not notice damage inside a value.
        return loaded if loaded and guide_id(loaded) == guide else None

    def add(self, name: str, guide: Guide) -> None:
        key = guide_id(guide)
        if self.load(name, key):
            return
        (kept,) = self._database.execute("SELECT total(rounds) FROM guides").fetchone()
        if kept + len(guide) > MAX_ROUNDS:
            raise StorageError(
                f"this server keeps up to {MAX_ROUNDS:,} rounds of guides: remove a tournament "
                f"first (the largest are {', '.join(self._largest())})"
            )
        with self._transaction() as database:
            values = (self._prefix, name, *key, bytes(guide.codes))
            database.execute("REPLACE INTO guides VALUES (?, ?, ?, ?, NULL, ?)", values)

    def note_finished(self, name: str, state: State) -> None:
        """Record that this run's result came from its guide, if that guide is kept."""
        with self._transaction() as database:
            statement = f"UPDATE guides SET finished_run = ? WHERE {_GUIDE}"
            database.execute(statement, (state.run, self._prefix, name, *guide_id(state)))

    def prune(self, name: str, current: GuideId | None, finished_run: str | None) -> None:
        """Remove the name's guides, except for the current one and the one of that finished run."""
        with self._transaction() as database:
            for guide, run in self.finished_runs(name).items():
                if guide != current and (run is None or run != finished_run):
                    key = (self._prefix, name, *guide)
                    database.execute(f"DELETE FROM guides WHERE {_GUIDE}", key)

    def unfinished_runs(self) -> dict[str, State]:
        """The first state of each unfinished run, by name."""
        query = "SELECT name, state FROM unfinished_runs WHERE prefix = ?"
        rows = self._database.execute(query, (self._prefix,))
        try:
            return {name: State.model_validate_json(state) for name, state in rows}
        except ValidationError:
            raise BadInput(
                f"cannot use the data folder: {GUIDES_FILE.file_name} is damaged"
            ) from None

    def set_unfinished(self, name: str, state: State | None) -> None:
        key = (self._prefix, name)
        with self._transaction() as database:
            database.execute(f"DELETE FROM unfinished_runs WHERE {_NAME}", key)
            if state:
                values = (*key, state.model_dump_json())
                database.execute("INSERT INTO unfinished_runs VALUES (?, ?, ?)", values)

    def remove(self, name: str) -> None:
        with self._transaction() as database:
            for table in ("guides", "unfinished_runs"):
                database.execute(f"DELETE FROM {table} WHERE {_NAME}", (self._prefix, name))

    def _largest(self) -> list[str]:
        query = (
            "SELECT name FROM guides WHERE prefix = ? "
            "GROUP BY name ORDER BY sum(rounds) DESC, name LIMIT 3"
        )
        return [name for (name,) in self._database.execute(query, (self._prefix,))]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._database as database:
                yield database
        except sqlite3.DatabaseError as error:
            raise StorageError(f"cannot write to {GUIDES_FILE.file_name}: {error}") from None
