"""Keeps the records, with their guides, in the data folder. Reads come from a copy in memory."""

import asyncio
import heapq
import logging
import sqlite3
from collections.abc import Callable
from functools import partial

from pydantic import ValidationError

from rps_core.errors import BadInput
from rps_core.storage import Database, FileFormat, StorageError
from rps_simulator.guide import Guide
from rps_web.records import GuideId, KeptGuide, Record, Request, guide_id

MAX_ROUNDS = 100_000_000  # in all the kept guides together, at a byte each

FORMAT_1 = """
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
        prefix TEXT NOT NULL, name TEXT NOT NULL, state TEXT NOT NULL, PRIMARY KEY (prefix, name)
    );
"""
# Format 1 held each unfinished run's first state. The view still answers queries of that table.
FORMAT_2 = """
    ALTER TABLE unfinished_runs RENAME TO requests;
    ALTER TABLE requests RENAME COLUMN state TO request;
    UPDATE requests SET request = json_set(request,
        '$.wanted', 'play', '$.pending_on', 'embedded',
        '$.asked_at', json_extract(request, '$.started_at'),
        '$.guide', json_extract(request, '$.rounds', '$.checksum'),
        '$.paused', json(CASE json_extract(request, '$.phase')
            WHEN 'paused' THEN 'true' ELSE 'false' END));
    CREATE VIEW unfinished_runs AS SELECT prefix, name, request AS state FROM requests
        WHERE json_extract(request, '$.wanted') = 'play' AND json_extract(request, '$.run')
        NOT IN (SELECT finished_run FROM guides WHERE finished_run NOTNULL);
"""
GUIDES_FILE = FileFormat("guides.sqlite3", FORMAT_1, (FORMAT_2,))

log = logging.getLogger("rps")


class GuideStore:
    """The records of one topic prefix."""

    def __init__(self, database: Database, prefix: str) -> None:
        self.records: dict[str, Record] = {}
        self.problem: str | None = None  # why the last write failed, if it did
        self._database, self._prefix = database, prefix
        self._writing = asyncio.Lock()

    async def open(self) -> None:
        await self._database.run(self._read)

    def record(self, name: str) -> Record:
        return self.records.get(name, Record())

    async def update(self, name: str, change: Callable[[Record], Record]) -> Record:
        """Write a change to a record, and return the old one. A StorageError changes nothing."""
        async with self._writing:
            old = self.record(name)
            if (new := change(old)) == old:
                return old
            if _rounds(new) > _rounds(old):
                self._check_room(_rounds(new) - _rounds(old))
            try:
                await self._database.run(partial(self._write, name, old, new))
            except StorageError as error:
                self.problem = str(error)
                raise
            self.problem, self.records[name] = None, new
            if new == Record():
                del self.records[name]
            return old

    def _check_room(self, rounds: int) -> None:
        sizes = {name: _rounds(record) for name, record in self.records.items()}
        if sum(sizes.values()) + rounds > MAX_ROUNDS:
            largest = ", ".join(heapq.nlargest(3, sizes, key=sizes.__getitem__))
            raise StorageError(
                f"this server keeps up to {MAX_ROUNDS:,} rounds of guides: remove a tournament "
                f"first (the largest are {largest})"
            )

    def _read(self, connection: sqlite3.Connection) -> None:
        query = "SELECT name, rounds, checksum, finished_run, codes FROM guides WHERE prefix = ?"
        for name, rounds, checksum, run, codes in connection.execute(query, [self._prefix]):
            kept = KeptGuide(Guide(codes), run)
            # SQLite does not notice damage inside a value.
            if (key := guide_id(kept.guide)) == GuideId(rounds, checksum):
                self.records[name] = Record(None, {**self.record(name).guides, key: kept})
            else:
                log.warning("%s: a kept guide is damaged, so it cannot be played", name)
        query = "SELECT name, request FROM requests WHERE prefix = ?"
        for name, text in connection.execute(query, [self._prefix]):
            try:
                request = Request.model_validate_json(text)
            except ValidationError:
                file_name = GUIDES_FILE.file_name
                raise BadInput(f"cannot use the data folder: {file_name} is damaged") from None
            self.records[name] = self.record(name)._replace(request=request)

    def _write(self, name: str, old: Record, new: Record, connection: sqlite3.Connection) -> None:
        key = self._prefix, name
        if new.guides != old.guides or not new.guides:
            connection.execute("DELETE FROM guides WHERE prefix = ? AND name = ?", key)
            for guide, kept in new.guides.items():
                row = *key, *guide, kept.finished_run, bytes(kept.guide.codes)
                connection.execute("INSERT INTO guides VALUES (?, ?, ?, ?, ?, ?)", row)
        connection.execute("DELETE FROM requests WHERE prefix = ? AND name = ?", key)
        if new.request:
            text = new.request.model_dump_json()
            connection.execute("INSERT INTO requests VALUES (?, ?, ?)", (*key, text))


def _rounds(record: Record) -> int:
    return sum(guide.rounds for guide in record.guides)
