"""What the embedded broker does with a takeover, a resumed session, bad input and its own bugs."""

import asyncio
import random
import socket
import sys

import pytest
from oracle import EXAMPLE
from raw_mqtt import (
    CONNACK,
    DISCONNECT,
    PINGREQ,
    PINGRESP,
    connect,
    publish,
    raw_clients,
    suback,
    subscribe,
)
from rig import PATIENCE

from rps_broker.broker import EmbeddedBroker
from rps_broker.server import embedded_broker, listen
from rps_live import local_broker, play

pytestmark = pytest.mark.any_loop
SESSION_PRESENT = b"\x20\x02\x01\x00"


@pytest.mark.parametrize("clean", [False, True])
async def test_after_a_takeover_come_the_old_will_and_then_only_the_new_connection(clean):
    async with raw_clients() as client:
        watcher = await (await client(connect("w"), subscribe("t"))).receives(CONNACK, suback(0))
        late = publish("t", "late")
        old = await client(connect("ann", ("t", "will"), clean), publish("t", "old"), late[:-1])
        await watcher.receives(publish("t", "old"))
        new = await client()
        new.send(connect("ann", clean=clean), publish("t", "new"))
        await watcher.receives(publish("t", "will"), publish("t", "new"))
        assert await old.send(late[-1:], late).rest() in (CONNACK, b"")
        await new.receives_only(CONNACK if clean else SESSION_PRESENT)
        await watcher.receives_only()


async def test_bytes_that_arrive_together_with_a_takeover_never_follow_it():
    async with raw_clients() as client:
        watcher = await (await client(connect("w"), subscribe("t"))).receives(CONNACK, suback(0))
        new = await client()
        old = await (await client(connect("ann", ("t", "w")))).receives_only(CONNACK)
        new.send(connect("ann"), publish("t", "n"))
        old.send(publish("t", "o"))  # in the same turn of the loop, so the broker reads both
        await new.receives_only(CONNACK)
        watcher.send(PINGREQ, DISCONNECT)
        heard = (await watcher.rest()).removeprefix(publish("t", "o"))
        assert heard == publish("t", "w") + publish("t", "n") + PINGRESP


async def test_a_resumed_session_gets_what_was_retained_for_its_filters_while_it_was_away():
    async with raw_clients() as client:
        other = await (await client(connect("b"), subscribe("b"))).receives(CONNACK, suback(0))
        await (await client(connect("ann", clean=False), subscribe("+/totals"), DISCONNECT)).rest()
        await other.send(publish("cup/totals", "15", True), publish("b", "1", True)).receives_only(
            publish("b", "1")
        )
        ann = await client(connect("ann", clean=False))
        await ann.receives_only(SESSION_PRESENT, publish("cup/totals", "15", True))
        await (await client(connect("ann"))).receives_only(CONNACK)


@pytest.mark.parametrize("character", "\0\r\n\x1b\x7f\x9f\ufdd0\uffff\U0010fffe", ids=ascii)
async def test_a_topic_with_a_control_character_disconnects_its_client(character):
    topic = f"rps/zed{character}/totals"
    async with raw_clients() as client:
        for packet in publish(topic, "1", True), subscribe(topic):
            assert await (await client(connect("zed"), packet)).rest() == CONNACK
        assert await (await client(connect("zed", will=(topic, "1")))).rest() == b""
        await (await client(connect("ann"), subscribe("#"))).receives_only(CONNACK, suback(0))


async def test_any_other_character_may_be_in_a_topic():
    message = publish("é \xa0\ufffd\U0001f600/ ", "1")
    async with raw_clients() as client:
        ann = await client(connect("ann"), subscribe("#"), message)
        await ann.receives_only(CONNACK, suback(0), message)


async def test_no_damaged_packet_stops_the_broker():
    """amqtt reads a string that is not UTF-8 as its `repr`, which may be too long to send."""
    long = b"\xff" * 20_000
    whole = connect("ann", ("w", "1"), False) + subscribe("a/+", "#") + publish("a/b", "1", True)
    whole += b"\x34\x05\0\1q\0\7\x62\x02\0\7\xa2\x05\0\1\0\1#\xc0\0"
    streams, chance = (
        [connect("ann", (long, "1")), connect("ann") + subscribe(long)],
        random.Random(1),
    )
    for _ in range(500):
        streams.append(damaged := bytearray(whole))
        for _ in range(2):
            damaged[chance.randrange(len(whole))] = chance.choice([0, 1, chance.randrange(256)])
    async with raw_clients() as client:
        await client(connect("reader"), subscribe("#"))
        for stream in streams:
            (sender := await client(stream)).writer.write_eof()
            await sender.rest()
            sender.writer.close()
        await (await client(connect("last"))).receives_only(CONNACK)


async def test_a_bug_in_a_clients_handler_ends_the_block_with_that_error(monkeypatch, caplog):
    monkeypatch.setattr(EmbeddedBroker, "replay", lambda *_: 1 / 0)
    tasks = asyncio.all_tasks()
    with pytest.raises(ZeroDivisionError):
        await asyncio.wait_for(play(EXAMPLE, timeout=None), PATIENCE)
    with pytest.raises(ZeroDivisionError):
        async with asyncio.timeout(PATIENCE), local_broker() as url:
            await play(EXAMPLE, url, timeout=None)
    assert (asyncio.all_tasks(), asyncio.current_task().cancelling()) == (tasks, 0)
    assert [each for each in caplog.records if each.exc_info] == []


BUGGY_COMMAND = """
from rps_broker.broker import EmbeddedBroker
from rps_cli.main import main

EmbeddedBroker.replay = lambda *_: 1 / 0
main()
"""


def test_a_bug_in_a_clients_handler_ends_the_command(rig):
    script = rig.file(BUGGY_COMMAND, ".py")
    serve = rig.start(sys.executable, script, "serve", "--port", 0, "--mqtt-port", 0)
    assert serve.popen.wait(PATIENCE) == 1
    rig.processes.remove(serve)  # the rig allows no traceback
    assert serve.err.count("ZeroDivisionError") == 1


@pytest.mark.parametrize("turns", range(6))
async def test_a_client_that_arrives_as_the_broker_stops_causes_no_error(caplog, turns):
    with socket.socket() as client:
        async with embedded_broker(listener := listen(0), None):
            await asyncio.sleep(0)
            client.connect(listener.getsockname())
            for _ in range(turns):
                await asyncio.sleep(0)
    assert caplog.records == []
