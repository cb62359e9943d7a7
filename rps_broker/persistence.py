"""Keeps the embedded broker's retained messages in a data folder.

The broker works from memory. A few times a second, the messages that have changed are written in
one transaction, so the file always holds the broker's state at one moment.
"""

import asyncio
import ctypes
import logging
import mmap
import re
import sqlite3
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from rps_broker.retained import Retained, RetainedMessages
from rps_core.protocol.messages import ROLES
from rps_core.storage import Database, FileFormat, StorageError

BROKER_FILE = FileFormat(
    "broker.sqlite3",
    "CREATE TABLE retained (topic TEXT PRIMARY KEY, payload BLOB NOT NULL, qos INTEGER NOT NULL);",
)
SAVE_INTERVAL = 0.25  # seconds; short, so that little is left to write at exit
RETRY_INTERVAL = 2.0  # seconds between attempts while saving fails
PROBLEM_LENGTH = 200  # characters
STATUS_TOPICS = tuple(f"/status/{role}" for role in ROLES)
SEAL_AND_TIME = re.compile(rb'^\{"seal":"\w+"(,"run":.*)"sent_at":[^,]*')  # of a `state` message

log = logging.getLogger("rps")


class _Progress(ctypes.Structure):
    _fields_ = (("saved_at", ctypes.c_double), ("problem", ctypes.c_wchar * PROBLEM_LENGTH))


class Saver:
    """Its progress is in shared memory, so it can be read here while a forked child saves."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsaved: dict[str, Retained] = {}  # by topic
        self._progress = _Progress.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Progress)))

    def problem(self) -> str | None:
        return self._progress.problem or None

    def saved_at(self) -> float:
        return float(self._progress.saved_at)

    @asynccontextmanager
    async def saving(self, messages: RetainedMessages) -> AsyncIterator[None]:
        """Load the saved messages, then save every change. Only the last save raises its error."""
        with Database(self._folder, BROKER_FILE) as database:
            for message in await database.run(_load):
                messages.put(_as_offline(message))
            messages.on_change = self._note
            task = asyncio.create_task(self._keep_saving(database), name="saver")
            try:
                yield
            finally:
                task.cancel()
                try:
                    await database.run(partial(_save, list(self._unsaved.values())))
                except StorageError as error:
                    raise StorageError(f"the latest results were not saved: {error}") from None

    def _note(self, old: Retained | None, new: Retained) -> None:
        """A heartbeat in which only the time has changed, as in a pause, is not worth a write."""
        if not old or _without_time(old) != _without_time(new):
            self._unsaved[new.topic] = new

    async def _keep_saving(self, database: Database) -> None:
        while True:
            started, changes = time.time(), list(self._unsaved.values())
            try:
                await database.run(partial(_save, changes))
            except StorageError as error:
                if not self.problem():
                    kept = "new results stay in memory until they can be saved"
                    log.warning("cannot save to %s: %s; %s", self._folder, error, kept)
                self._progress.problem = str(error)[:PROBLEM_LENGTH]
            else:
                for change in changes:
                    if self._unsaved[change.topic] is change:
                        del self._unsaved[change.topic]
                self._progress.saved_at, self._progress.problem = started, ""
            await asyncio.sleep(RETRY_INTERVAL if self.problem() else SAVE_INTERVAL)


def _without_time(message: Retained) -> Retained:
    return message._replace(payload=SEAL_AND_TIME.sub(rb"\1", message.payload))


def _load(connection: sqlite3.Connection) -> list[Retained]:
    rows = connection.execute("SELECT topic, CAST(payload AS BLOB), qos FROM retained")
    return [Retained(*row) for row in rows]


def _save(changes: Collection[Retained], connection: sqlite3.Connection) -> None:
    deleted = [(change.topic,) for change in changes if not change.payload]
    written = [change for change in changes if change.payload]
    connection.executemany("DELETE FROM retained WHERE topic = ?", deleted)
    connection.executemany("REPLACE INTO retained VALUES (?, ?, ?)", written)


def _as_offline(message: Retained) -> Retained:
    """No role is connected to a broker that has just started, but their wills never fired."""
    if message.topic.endswith(STATUS_TOPICS):
        return message._replace(payload=message.payload.replace(b'"online"', b'"offline"'))
    return message
