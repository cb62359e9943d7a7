"""Keeps a copy of the embedded broker's retained messages in a data folder.

The broker works from memory. A few times a second, the messages that have changed are written in
one transaction, so the file always holds the broker's state at one moment.
"""

import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from rps_broker.retained import Retained, RetainedMessages
from rps_broker.topic_rules import can_publish_to
from rps_core.protocol.messages import Message, SavingProblem, State, Status
from rps_core.protocol.topics import SAVING_PROBLEM, decode
from rps_core.storage import Database, FileFormat, Saver

COLUMNS = "topic TEXT PRIMARY KEY, payload BLOB NOT NULL, qos INTEGER NOT NULL"
BROKER_FILE = FileFormat("broker.sqlite3", (f"CREATE TABLE retained ({COLUMNS});",))


@asynccontextmanager
async def saving(
    folder: Path, messages: RetainedMessages, publish: Callable[[str, bytes, int, bool], None]
) -> AsyncIterator[Saver[Retained]]:
    """Load the saved messages, then save every change. While that fails, publish why."""

    def note(old: Retained | None, new: Retained) -> None:
        if new.topic != SAVING_PROBLEM and not (old and _is_same_heartbeat(old, new)):
            saver.note(new.topic, new)

    def report(problem: str | None) -> None:
        payload = SavingProblem(cause=problem).model_dump_json() if problem else ""
        publish(SAVING_PROBLEM, payload.encode(), 0, True)

    with Database(folder, BROKER_FILE) as database:
        for message in await database.run(_load):
            if can_publish_to(message.topic):  # earlier releases also saved control characters
                messages.put(_as_offline(message))
        saver, messages.on_change = Saver(database, _save, report), note
        async with saver.in_background():
            yield saver


def _load(connection: sqlite3.Connection) -> list[Retained]:
    rows = connection.execute("SELECT topic, CAST(payload AS BLOB), qos FROM retained")
    return [Retained(*row) for row in rows]


def _save(connection: sqlite3.Connection, changes: dict[str, Retained]) -> None:
    deleted = [(change.topic,) for change in changes.values() if not change.payload]
    written = [change for change in changes.values() if change.payload]
    connection.executemany("DELETE FROM retained WHERE topic = ?", deleted)
    connection.executemany("REPLACE INTO retained VALUES (?, ?, ?)", written)


def _is_same_heartbeat(old: Retained, new: Retained) -> bool:
    """Whether these are a producer's states, and only the time has changed.

    Such a change is not saved, or a paused run would keep the disk busy.
    """
    before, after = _decode(old, "state"), _decode(new, "state")
    if not (isinstance(before, State) and isinstance(after, State) and after.is_from_rps_live):
        return False
    return after == before.model_copy(update={"sent_at": after.sent_at, "seal": after.seal})


def _as_offline(message: Retained) -> Retained:
    """Return a role's `Status` as its will would have left it, and any other message unchanged.

    No role is connected to a broker that has just started, but one that is killed sends no wills.
    """
    status = _decode(message, f"status/{message.topic.rpartition('/')[2]}")
    if isinstance(status, Status) and status.status == "online":
        will = Status(role=status.role, status="offline")
        return message._replace(payload=will.model_dump_json().encode())
    return message


def _decode(message: Retained, channel: str) -> Message | None:
    """Return the message if it is a valid one on this channel of a tournament, under any prefix."""
    if not message.topic.endswith(f"/{channel}"):
        return None
    prefix = message.topic.removesuffix(f"/{channel}").rpartition("/")[0]
    try:
        return decode(prefix, message.topic, message.payload, stored=True).message
    except ValueError:
        return None
