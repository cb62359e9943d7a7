"""The guides that the web server keeps, in memory and in its data folder.

The broker keeps results, and the folder keeps guides. So a record says only what was uploaded, and
nothing about how far its run got. `decisions.py` compares the two.
"""

import heapq
import logging
import sqlite3
from typing import NamedTuple

from pydantic import ValidationError

from rps_core.errors import BadInput
from rps_core.protocol.messages import Id, Rate, State
from rps_core.protocol.model import Model
from rps_core.storage import Database, Saver, StorageError
from rps_simulator.guide import Guide

MAX_ROUNDS = 100_000_000  # in all the kept guides together, at a byte each

log = logging.getLogger("rps")


class GuideId(NamedTuple):
    """What tells guides apart. A run's state has both fields, so it identifies its guide."""

    rounds: int
    checksum: int


def guide_id(source: Guide | State) -> GuideId:
    if isinstance(source, State):
        return GuideId(source.rounds, source.checksum)
    return GuideId(len(source), source.checksum(len(source)))


class Record(Model):
    """One run that this server started. It is stored as JSON, so its fields are a stored format."""

    name: str
    run: Id
    guide: GuideId
    rate: Rate = "max"  # the rate that the user asked for at the start
    created_at: float = 0.0  # Unix seconds; 0 in some records of the earliest formats
    stopped: bool = False  # so that it is not resumed from a save that is older than the stop
    background: bool = False  # Play all started it, so no page follows it or races it


class RecordStore:
    """The records of one topic prefix, with their guides."""

    def __init__(self, database: Database, prefix: str) -> None:
        self.saver = Saver(database, self._write)
        self.names: dict[str, dict[str, Record]] = {}  # by name, and then by run
        self.guides: dict[str, Guide] = {}  # by run
        self._prefix = prefix

    def of(self, name: str) -> list[Record]:
        """Return the name's records, oldest first."""
        return sorted(self.names.get(name, {}).values(), key=lambda record: record.created_at)

    def is_background(self, name: str, run: str) -> bool:
        """Whether Play all started this run."""
        record = self.names.get(name, {}).get(run)
        return record is not None and record.background

    def find_guide(self, name: str, wanted: GuideId) -> Guide | None:
        """Return this guide, if any of the name's records has it."""
        return next((self.guides[each.run] for each in self.of(name) if each.guide == wanted), None)

    def put(self, record: Record, guide: Guide) -> None:
        """Add or replace a record. Like a deletion, it is on the disk after the next save."""
        self._remember(record, guide)
        self.saver.note(record.run, (record, guide))

    def delete(self, record: Record) -> None:
        if self.guides.pop(record.run, None) is None:
            return
        del self.names[record.name][record.run]
        if not self.names[record.name]:
            del self.names[record.name]
        self.saver.note(record.run, None)

    def check_room(self, record: Record) -> None:
        """Raise if this record's guide would pass `MAX_ROUNDS`. One played again takes no room."""
        guides = {name: {each.guide for each in runs.values()} for name, runs in self.names.items()}
        sizes = {name: sum(each.rounds for each in guides[name]) for name in guides}
        is_new = record.guide not in guides.get(record.name, ())
        if is_new and sum(sizes.values()) + record.guide.rounds > MAX_ROUNDS:
            largest = ", ".join(heapq.nlargest(3, sizes, key=sizes.__getitem__))
            raise StorageError(
                f"this server keeps up to {MAX_ROUNDS:,} rounds of guides: remove a tournament "
                f"first (the largest are {largest})"
            )

    def read(self, connection: sqlite3.Connection) -> None:
        """Load the records from the data folder."""
        query = "SELECT record, codes FROM records WHERE prefix = ?"
        for text, codes in connection.execute(query, [self._prefix]):
            try:
                record, guide = Record.model_validate_json(text), Guide(codes)
            except ValidationError:
                raise BadInput("cannot use the data folder: guides.sqlite3 is damaged") from None
            if guide_id(guide) == record.guide:  # SQLite does not notice damage inside a value
                self._remember(record, guide)
            else:
                log.warning("%s: a kept guide is damaged, so it cannot be played", record.name)

    def _remember(self, record: Record, guide: Guide) -> None:
        self.names.setdefault(record.name, {})[record.run] = record
        self.guides[record.run] = guide

    def _write(
        self, connection: sqlite3.Connection, changes: dict[str, tuple[Record, Guide] | None]
    ) -> None:
        for run, change in changes.items():
            key = self._prefix, run
            if change:
                record, guide = change
                row = *key, record.model_dump_json(), bytes(guide.codes)
                connection.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", row)
            else:
                connection.execute("DELETE FROM records WHERE prefix = ? AND run = ?", key)
