"""The facts that the web server keeps about each run, in memory and in its data folder.

A record holds no wishes. It follows what the broker shows, and lets the server put the run back
where the broker has lost it.
"""

import heapq
import logging
import sqlite3
from typing import NamedTuple, Self

from pydantic import ValidationError

from rps_core.errors import BadInput
from rps_core.protocol.messages import Rate, State
from rps_core.storage import Database, Saver, StorageError
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.checkpoint import Checkpoint
from rps_simulator.guide import Guide

MAX_ROUNDS = 100_000_000  # in all the kept guides together, at a byte each

log = logging.getLogger("rps")


class GuideId(NamedTuple):
    rounds: int
    checksum: int


def guide_id(source: Guide | State) -> GuideId:
    if isinstance(source, State):
        return GuideId(source.rounds, source.checksum)
    return GuideId(len(source), source.checksum(len(source)))


class Record(Checkpoint):
    name: str
    guide: GuideId
    broker: str | None = None  # the address of the first broker on which the run was seen
    rate: Rate = "max"
    paused: bool = False
    skip_to: int = 0
    paced_at: float = 0.0  # the `sent_at` of the state that this pace is from

    def following(self, state: State, view: TournamentView, broker: str) -> Self:
        """The record after a state of its run, which anyone may steer over MQTT."""
        facts: dict[str, object] = {
            "broker": broker,
            "epoch": max(self.epoch, state.epoch),
            "previous": self.previous or view.previous,
        }
        position = {
            "scored": view.progress,
            "elapsed": state.elapsed,
            "first_round_at": state.first_round_at,
        }
        pace = {"rate": state.rate, "paused": state.phase == "paused", "skip_to": state.skip_to}
        is_news = view.live or state.sent_at > self.paced_at  # and not from an older save
        if self.result:
            pass
        elif view.result or state.phase == "stopped":
            facts |= position | {"result": view.result, "stopped": not view.result}
        elif is_news and not state.final and self.model_copy(update=pace) != self:
            facts |= position | pace | {"paced_at": state.sent_at}
        return self.model_copy(update=facts)

    def needs_restoring(self, state: State | None) -> bool:
        """Whether its own broker, with this state under the name, lacks anything of the run.

        the name holds                                   restore
        nothing, or a run that this one has displaced    yes
        this run, finished or stopped                    no, unless it has lost its result
        this run, unfinished or failed                   yes
        any other run                                    no
        """
        if state is None or self.has_displaced(state):
            return True
        is_over = state.phase == "finished" or (state.phase == "stopped" and not self.result)
        return state.run == self.run and not is_over


class Kept(NamedTuple):
    record: Record
    guide: Guide


class RecordStore:
    """The records of one topic prefix. Those of other brokers only lend their guides."""

    def __init__(self, database: Database, prefix: str, broker: str) -> None:
        self.broker, self.saver = broker, Saver(database, self._write)
        self.names: dict[str, dict[str, Kept]] = {}  # by name, and then by run
        self._prefix = prefix

    def of(self, name: str) -> dict[str, Kept]:
        return self.names.get(name, {})

    def own(self, name: str) -> list[Kept]:
        """The name's records that belong to this broker, or to none yet."""
        brokers = self.broker, None
        return [each for each in self.of(name).values() if each.record.broker in brokers]

    def current(self, name: str) -> Kept | None:
        """The name's latest run on this broker. Any earlier one is kept only for its guide."""
        seen = [each for each in self.own(name) if each.record.broker]
        return max(seen, key=lambda each: each.record.created_at, default=None)

    def find_guide(self, name: str, wanted: GuideId) -> Guide | None:
        return {each.record.guide: each.guide for each in self.of(name).values()}.get(wanted)

    def put(self, kept: Kept) -> None:
        self.names.setdefault(kept.record.name, {})[kept.record.run] = kept
        self.saver.note(kept.record.run, kept)

    def delete(self, record: Record) -> None:
        self.of(record.name).pop(record.run, None)
        if not self.of(record.name):
            self.names.pop(record.name, None)
        self.saver.note(record.run, None)

    def check_room(self, record: Record) -> None:
        """Raise if this record's guide is one too many. Playing a guide again takes no room."""
        guides = {
            name: {each.record.guide for each in runs.values()} for name, runs in self.names.items()
        }
        sizes = {name: sum(each.rounds for each in guides[name]) for name in guides}
        is_new = record.guide not in guides.get(record.name, ())
        if is_new and sum(sizes.values()) + record.guide.rounds > MAX_ROUNDS:
            largest = ", ".join(heapq.nlargest(3, sizes, key=sizes.__getitem__))
            raise StorageError(
                f"this server keeps up to {MAX_ROUNDS:,} rounds of guides: remove a tournament "
                f"first (the largest are {largest})"
            )

    def read(self, connection: sqlite3.Connection) -> None:
        query = "SELECT record, codes FROM records WHERE prefix = ?"
        for text, codes in connection.execute(query, [self._prefix]):
            try:
                record, guide = Record.model_validate_json(text), Guide(codes)
            except ValidationError:
                raise BadInput("cannot use the data folder: guides.sqlite3 is damaged") from None
            if guide_id(guide) == record.guide:  # SQLite does not notice damage inside a value
                self.names.setdefault(record.name, {})[record.run] = Kept(record, guide)
            else:
                log.warning("%s: a kept guide is damaged, so it cannot be played", record.name)

    def _write(self, connection: sqlite3.Connection, changes: dict[str, Kept | None]) -> None:
        for run, kept in changes.items():
            key = self._prefix, run
            if kept:
                row = *key, kept.record.model_dump_json(), bytes(kept.guide.codes)
                connection.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", row)
            else:
                connection.execute("DELETE FROM records WHERE prefix = ? AND run = ?", key)
