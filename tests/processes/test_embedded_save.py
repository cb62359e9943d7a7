"""A subscription to `$SYS/rps-live/save` makes the embedded broker commit before its SUBACK."""

import asyncio
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
from raw_mqtt import CONNACK, connect, publish, raw_clients, suback, subscribe
from rig import PATIENCE

from rps_broker import saving
from rps_core import storage
from rps_core.protocol.topics import SAVE, SAVING_PROBLEM


class Disk:
    """Stands between the broker and its file, and can be slow or full."""

    def __init__(self, save):
        self.is_full, self._save = False, save
        self.is_writing, self.may_finish = threading.Event(), threading.Event()
        self.may_finish.set()

    def save(self, connection, changes):
        self.is_writing.set()
        self.may_finish.wait(PATIENCE)
        if self.is_full:
            raise sqlite3.OperationalError("disk full")
        self._save(connection, changes)


@pytest.fixture
def disk(monkeypatch):
    """Nothing is saved unasked."""
    monkeypatch.setattr(storage, "SAVE_INTERVAL", 3600)
    monkeypatch.setattr(storage, "RETRY_INTERVAL", 3600)
    disk = Disk(saving._save)
    monkeypatch.setattr(saving, "_save", disk.save)
    return disk


def saved(folder):
    """What a crash would leave. The broker has locked the file, so this reads a copy."""
    copy = shutil.copy(folder / "broker.sqlite3", folder / "copy")
    with closing(sqlite3.connect(copy)) as database:
        return dict(database.execute("SELECT topic, payload FROM retained"))


async def test_every_clients_messages_are_saved_before_the_suback(tmp_path, disk):
    async with raw_clients(tmp_path) as client:
        await (await client(connect("ann"), publish("a", "1", True))).receives_only(CONNACK)
        bob = await client(connect("bob"), publish("b", "2", True), subscribe(SAVE))
        await bob.receives(CONNACK, suback(0))
        assert saved(tmp_path) == {"a": b"1", "b": b"2"}
        await bob.send(publish("a", "", True), subscribe(SAVE)).receives_only(suback(0))
        assert saved(tmp_path) == {"b": b"2"}


async def test_a_failed_save_refuses_only_that_filter_and_publishes_the_cause_first(tmp_path, disk):
    cause = '{"cause":"cannot write to broker.sqlite3: disk full"}'
    disk.is_full = True
    async with raw_clients(tmp_path) as client:
        ann = await client(connect("ann"), subscribe(SAVING_PROBLEM), publish("a", "1", True))
        await ann.receives(CONNACK, suback(0))
        await ann.send(subscribe("b", SAVE)).receives(
            publish(SAVING_PROBLEM, cause), suback(0, 0x80)
        )
        bob = await client(connect("bob"), subscribe(SAVE, SAVING_PROBLEM))
        await bob.receives(CONNACK, suback(0x80, 0), publish(SAVING_PROBLEM, cause, True))
        disk.is_full = False
        await ann.send(subscribe(SAVE)).receives(publish(SAVING_PROBLEM, ""), suback(0))
        assert saved(tmp_path) == {"a": b"1"}


async def test_without_a_data_folder_it_is_granted_at_once():
    async with raw_clients() as client:
        ann = await client(connect("ann"), publish("a", "1", True), subscribe(SAVE))
        await ann.receives_only(CONNACK, suback(0))


async def test_a_slow_save_holds_up_no_other_client(tmp_path, disk):
    disk.may_finish.clear()
    async with raw_clients(tmp_path) as client:
        ann = await client(connect("ann"), publish("a", "1", True), subscribe(SAVE))
        await asyncio.to_thread(disk.is_writing.wait)
        bob = await client(connect("bob"), subscribe("a"))
        await bob.receives_only(CONNACK, suback(0), publish("a", "1", True))
        disk.may_finish.set()
        await ann.receives_only(CONNACK, suback(0))


async def test_a_takeover_during_a_save_drops_the_rest_of_the_old_connection(tmp_path, disk):
    disk.may_finish.clear()
    async with raw_clients(tmp_path) as client:
        packets = publish("a", "1", True), subscribe(SAVE, "a"), publish("late", "2", True)
        await client(connect("ann"), *packets)
        await asyncio.to_thread(disk.is_writing.wait)
        new = await (await client(connect("ann"))).receives_only(CONNACK)
        disk.may_finish.set()
        await new.send(subscribe(SAVE)).receives_only(suback(0))
        await new.send(publish("a", "3"), subscribe("late")).receives_only(suback(0))
