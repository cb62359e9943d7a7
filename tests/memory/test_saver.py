"""A `Saver` says truly how far the broker's messages are on the disk."""

import asyncio
import json
import sqlite3
import time

import pytest
from rig import until

from rps_broker import persistence
from rps_broker.persistence import Saver
from rps_broker.retained import Retained, RetainedMessages
from rps_core.protocol.messages import State
from rps_core.protocol.topics import Envelope, encode

FIRST, SECOND = Retained("a", b"first", 1), Retained("b", b"second", 0)
PAUSED = json.loads(
    """{"run": "r1", "phase": "paused", "rounds": 3, "checksum": 1, "sent": 0, "scored": 0,
    "rate": "max", "skip_to": 0, "elapsed": 0.0, "loop": false, "waiting_for": [], "reason": null,
    "producer": "p1", "started_at": 1.0, "control": null}"""
)


@pytest.fixture
def saver(tmp_path, monkeypatch):
    monkeypatch.setattr(persistence, "SAVE_INTERVAL", 0.01)
    monkeypatch.setattr(persistence, "RETRY_INTERVAL", 0.01)
    return Saver(tmp_path)


async def caught_up(saver):
    now = time.time()
    await asyncio.to_thread(until, lambda: saver.saved_at() > now)


async def test_saved_at_advances_when_idle_and_stands_still_while_saves_fail(saver, monkeypatch):
    attempts = []

    def refuse(changes, connection):
        attempts.append(changes)
        raise sqlite3.OperationalError("disk I/O error")

    async with saver.saving(messages := RetainedMessages()):
        await caught_up(saver)
        await caught_up(saver)
        with monkeypatch.context() as patch:
            patch.setattr(persistence, "_save", refuse)
            accepted_at = time.time()
            messages.put(FIRST)
            await asyncio.to_thread(until, lambda: len(attempts) > 4)
            assert saver.problem() == "cannot write to broker.sqlite3: disk I/O error"
            assert saver.saved_at() <= accepted_at
        await caught_up(saver)
        assert saver.problem() is None
        messages.put(SECOND)
    async with saver.saving(messages := RetainedMessages()):
        assert sorted(messages.matching("#")) == [FIRST, SECOND]


async def test_a_heartbeat_is_written_only_if_more_than_its_time_has_changed(saver, tmp_path):
    async def file_after(**changes):
        state = State.model_validate_json(json.dumps(PAUSED | changes))
        messages.put(
            Retained("rps/cup/state", encode("rps", Envelope("cup", "state", state))[1].encode(), 1)
        )
        await caught_up(saver)
        return (tmp_path / "broker.sqlite3").read_bytes()

    async with saver.saving(messages := RetainedMessages()):
        first = await file_after(sent_at=1.5)
        assert await file_after(sent_at=2.25) == first
        assert b'"sent":1' in await file_after(sent_at=3.0, sent=1)
        assert b'"control":"c1"' in await file_after(sent_at=4.0, sent=1, control="c1")
