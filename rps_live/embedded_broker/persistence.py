"""Keeps the embedded broker's retained messages in a data folder.

The broker works from memory. A few times a second, the messages that have changed are written in
one transaction, so the file always holds the broker's state at one moment.
"""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from rps_core.messages import Status
from rps_live.embedded_broker.retained import Retained, RetainedMessages
from rps_live.storage import Database, FileFormat, StorageError

BROKER_FILE = FileFormat(
    "broker.sqlite3",
    "CREATE TABLE retained (topic TEXT PRIMARY KEY, payload BLOB NOT NULL, qos INTEGER NOT NULL);",
)
SAVE_INTERVAL = 0.25  # seconds; short, so that little is left to write at exit
RETRY_INTERVAL = 2.0  # seconds between attempts while saving fails

log = logging.getLogger("rps.broker")


@asynccontextmanager
async def persisted(messages: RetainedMessages, folder: Path) -> AsyncIterator[None]:
    """Load the saved messages, then save every change until the block ends."""
    with Database(folder, BROKER_FILE) as database:
        for message in await database.run(_load):
            messages.put(_as_offline(message))
        messages.changes = {}
        stop = asyncio.Event()
        saver = asyncio.create_task(_keep_saving(messages, database, folder, stop), name="saver")
        try:
            yield
        finally:
            stop.set()
            await saver


async def _keep_saving(
    messages: RetainedMessages, database: Database, folder: Path, stop: asyncio.Event
) -> None:
    failing, last = False, False
    while not last:
        with suppress(TimeoutError):
            async with asyncio.timeout(RETRY_INTERVAL if failing else SAVE_INTERVAL):
                await stop.wait()
        last = stop.is_set()
        if not messages.changes:
            continue
        changes, messages.changes = messages.changes, {}
        try:
            await database.run(partial(_save, changes.values()))
        except StorageError as error:
            messages.changes = changes | messages.changes
            if not failing:
                kept = "new results stay in memory until they can be saved"
                log.warning("cannot save to %s: %s; %s", folder, error, kept)
            failing = True
        else:
            failing = False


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
    if "/status/" in message.topic:
        with suppress(ValidationError):
            status = Status.model_validate_json(message.payload)
            offline = status.model_copy(update={"status": "offline"})
            return message._replace(payload=offline.model_dump_json().encode())
    return message
