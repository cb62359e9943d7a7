"""The embedded broker's retained messages: in memory, and saved in a data folder.

The broker works from memory. A few times a second, the messages that have changed are written in
one transaction, so the file always holds the broker's state at one moment.
"""

import re
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rps_core.protocol.messages import ROLES, SavingProblem
from rps_core.protocol.topics import SAVING_PROBLEM
from rps_core.storage import Database, FileFormat, Saver

COLUMNS = "topic TEXT PRIMARY KEY, payload BLOB NOT NULL, qos INTEGER NOT NULL"
BROKER_FILE = FileFormat("broker.sqlite3", (f"CREATE TABLE retained ({COLUMNS});",))
STATUS_TOPICS = tuple(f"/status/{role}" for role in ROLES)
SEAL_AND_TIME = re.compile(rb'^\{"seal":"\w+"(,"run":.*)"sent_at":[^,]*')  # of a `state` message


class Retained(NamedTuple):
    topic: str
    payload: bytes  # empty to delete the topic's message, as in MQTT
    qos: int


@dataclass(slots=True)
class _Level:
    message: Retained | None = None
    children: dict[str, "_Level"] = field(default_factory=dict)


class RetainedMessages:
    """A tree with a node for each topic level, so that a filter visits only what it can match.

    amqtt compares each new filter with every retained topic. Reading all tournaments one by one
    then takes time that grows with the square of their number.
    """

    def __init__(self) -> None:
        self.size = 0  # bytes of topics and payloads
        self.on_change: Callable[[Retained | None, Retained], None] = lambda old, new: None
        self._root = _Level()

    def put(self, message: Retained) -> None:
        names, path = message.topic.split("/"), [self._root]
        for name in names:
            if name not in path[-1].children:
                path[-1].children[name] = _Level()
            path.append(path[-1].children[name])
        old, new = path[-1].message, message if message.payload else None
        path[-1].message = new
        self.size += _size(new) - _size(old)
        if new != old:
            self.on_change(old, message)
        while names and not path[-1].message and not path[-1].children:
            path.pop()
            del path[-1].children[names.pop()]

    def matching(self, topic_filter: str) -> list[Retained]:
        levels = [self._root]
        for name in topic_filter.split("/"):
            if name == "#":
                for level in levels:  # the list grows until it holds every descendant
                    levels.extend(level.children.values())
            elif name == "+":
                levels = [child for level in levels for child in level.children.values()]
            else:
                levels = [level.children[name] for level in levels if name in level.children]
        # In MQTT, a filter that starts with a wildcard does not match topics such as `$SYS/...`.
        found = [level.message for level in levels if level.message]
        return [each for each in found if each.topic[:1] != "$" or topic_filter[:1] == "$"]


def _size(message: Retained | None) -> int:
    return len(message.topic) + len(message.payload) if message else 0


@asynccontextmanager
async def saving(
    folder: Path, messages: RetainedMessages, publish: Callable[[str, bytes, int, bool], None]
) -> AsyncIterator[Saver[Retained]]:
    """Load the saved messages, then save every change. While that fails, publish why."""

    def note(old: Retained | None, new: Retained) -> None:
        """A heartbeat in which only the time has changed, as in a pause, is not worth a write."""
        if new.topic != SAVING_PROBLEM and (not old or _without_time(old) != _without_time(new)):
            saver.note(new.topic, new)

    def report(problem: str | None) -> None:
        payload = SavingProblem(cause=problem).model_dump_json() if problem else ""
        publish(SAVING_PROBLEM, payload.encode(), 0, True)

    with Database(folder, BROKER_FILE) as database:
        for message in await database.run(_load):
            messages.put(_as_offline(message))
        saver, messages.on_change = Saver(database, _save, report), note
        async with saver.in_background():
            yield saver


def _without_time(message: Retained) -> Retained:
    return message._replace(payload=SEAL_AND_TIME.sub(rb"\1", message.payload))


def _load(connection: sqlite3.Connection) -> list[Retained]:
    rows = connection.execute("SELECT topic, CAST(payload AS BLOB), qos FROM retained")
    return [Retained(*row) for row in rows]


def _save(connection: sqlite3.Connection, changes: dict[str, Retained]) -> None:
    deleted = [(change.topic,) for change in changes.values() if not change.payload]
    written = [change for change in changes.values() if change.payload]
    connection.executemany("DELETE FROM retained WHERE topic = ?", deleted)
    connection.executemany("REPLACE INTO retained VALUES (?, ?, ?)", written)


def _as_offline(message: Retained) -> Retained:
    """No role is connected to a broker that has just started, but their wills never fired."""
    if message.topic.endswith(STATUS_TOPICS):
        return message._replace(payload=message.payload.replace(b'"online"', b'"offline"'))
    return message
