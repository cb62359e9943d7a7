"""A `Saver` says truly how far the broker's messages are on the disk."""

import asyncio
import sqlite3
import time

import pytest
from rig import until

from rps_live.embedded_broker import persistence
from rps_live.embedded_broker.persistence import Saver
from rps_live.embedded_broker.retained import Retained, RetainedMessages

FIRST, SECOND = Retained("a", b"first", 1), Retained("b", b"second", 0)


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
