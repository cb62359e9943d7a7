"""A `Saver` loses no change, and the embedded broker's says when it cannot save."""

import asyncio
import json
import sqlite3
import threading

import pytest
from rig import until

from rps_broker import saving as broker_file
from rps_broker.retained import Retained, RetainedMessages
from rps_core import storage
from rps_core.protocol.messages import State
from rps_core.protocol.topics import SAVING_PROBLEM, Envelope, encode
from rps_core.storage import Database, Saver

FIRST, SECOND = Retained("a", b"first", 1), Retained("b", b"second", 0)
PAUSED = json.loads(
    """{"run": "r1", "phase": "paused", "rounds": 3, "checksum": 1, "sent": 0, "scored": 0,
    "rate": "max", "skip_to": 0, "elapsed": 0.0, "loop": false, "waiting_for": [], "reason": null,
    "producer": "p1", "started_at": 1.0, "control": null}"""
)


def saving(folder, messages):
    def publish(topic, payload, qos, retain):
        messages.put(Retained(topic, payload, qos))

    return broker_file.saving(folder, messages, publish)


async def test_a_change_that_is_made_during_a_save_is_saved_next():
    written, is_writing, may_finish = [], threading.Event(), threading.Event()

    def write(connection, changes):
        is_writing.set()
        may_finish.wait()
        written.append(changes)

    with Database(None, broker_file.BROKER_FILE) as database:
        saver = Saver(database, write)
        saver.note("key", "old")
        first_save = asyncio.create_task(saver.save())
        await asyncio.to_thread(is_writing.wait)
        saver.note("key", "new")
        may_finish.set()
        await first_save
        await saver.save()
        await saver.save()
    assert written == [{"key": "old"}, {"key": "new"}]


async def test_a_failing_save_is_reported_and_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "RETRY_INTERVAL", 0.01)
    save, is_failing = broker_file._save, True

    def refuse(connection, changes):
        if is_failing:
            raise sqlite3.OperationalError("disk I/O error")
        save(connection, changes)

    monkeypatch.setattr(broker_file, "_save", refuse)
    async with saving(tmp_path, messages := RetainedMessages()):
        messages.put(FIRST)
        [report] = await asyncio.to_thread(until, lambda: messages.matching(SAVING_PROBLEM))
        assert json.loads(report.payload) == {
            "cause": "cannot write to broker.sqlite3: disk I/O error"
        }
        is_failing = False
        await asyncio.to_thread(until, lambda: not messages.matching(SAVING_PROBLEM))
        messages.put(SECOND)
    async with saving(tmp_path, messages := RetainedMessages()):
        assert sorted(messages.matching("#")) == [FIRST, SECOND]


@pytest.mark.parametrize(
    ("change", "is_written"), [({}, False), ({"sent": 1}, True), ({"control": "c1"}, True)]
)
async def test_a_heartbeat_is_written_only_if_more_than_its_time_has_changed(
    tmp_path, change, is_written
):
    for changes in {"sent_at": 1.5}, {"sent_at": 2.25} | change:
        async with saving(tmp_path, messages := RetainedMessages()):
            state = State.model_validate_json(json.dumps(PAUSED | changes))
            topic, payload = encode("rps", Envelope("cup", "state", state))
            messages.put(Retained(topic, payload.encode(), 1))
    assert (b'"sent_at":2.25' in (tmp_path / "broker.sqlite3").read_bytes()) == is_written


async def after_restart(folder, *published):
    async with saving(folder, messages := RetainedMessages()):
        for topic, payload in published:
            messages.put(Retained(topic, payload, 1))
    async with saving(folder, messages := RetainedMessages()):
        return {topic: payload for topic, payload, _ in messages.matching("#")}


async def test_every_change_to_another_programs_state_is_saved(tmp_path):
    before, after = (b'{"seal":"a","run":"r1","sent_at":%d,"open":true}' % each for each in (1, 2))
    await after_restart(tmp_path, ("home/door/state", before))
    assert await after_restart(tmp_path, ("home/door/state", after)) == {"home/door/state": after}


@pytest.mark.parametrize("topic", ["rps/cup/status/move", "club/2/@all/status/move"])
async def test_a_role_that_was_online_is_offline_after_a_restart(tmp_path, topic):
    loaded = await after_restart(tmp_path, (topic, b'{"status": "online", "role": "move"}'))
    assert json.loads(loaded[topic]) == {"role": "move", "status": "offline"}


@pytest.mark.parametrize(
    ("topic", "payload"),
    [
        ("home/robot/status/move", b'{"arm":"online"}'),
        ("home/robot/status/move", b'"online"'),
        ("home/robot/status/move", b'\xff"online"'),
        ("home/robot/status/outcome", b'{"role":"move","status":"online"}'),
        ("home/robot/move", b'{"role":"move","status":"online"}'),
    ],
)
async def test_another_programs_payload_is_loaded_unchanged(tmp_path, topic, payload):
    assert await after_restart(tmp_path, (topic, payload)) == {topic: payload}


async def test_a_saved_topic_with_a_control_character_is_not_loaded(tmp_path):
    published = [(topic, b"1") for topic in ("rps/zed\r/totals", "rps/\0/totals", "rps/é/totals")]
    assert await after_restart(tmp_path, *published) == {"rps/é/totals": b"1"}
