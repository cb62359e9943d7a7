"""The embedded broker keeps to MQTT 3.1.1 on sessions and wills, and bears a stalled client."""

import asyncio
import socket

import pytest
from rig import Port, free_port
from test_embedded import Client

from rps_broker.retained import RetainedMessages
from rps_broker.writer import Writer


@pytest.fixture
def connect(rig):
    broker = Port(rig, free_port())
    rig.rps("broker", "--port", broker.port).says("the broker is at")
    clients = []

    def connect(answer="Success", **options):
        clients.append(client := Client(broker.port, **options))
        record = client.mqtt.on_connect

        def on_connect(*event):
            client.session_present = event[2].session_present
            record(*event)

        client.mqtt.on_connect = on_connect
        assert client.hears() == [answer]
        return client

    yield connect
    for client in clients:
        client.mqtt.disconnect()


@pytest.mark.parametrize("old_is_clean", [False, True])
@pytest.mark.parametrize("new_is_clean", [False, True])
def test_a_takeover_ends_only_the_old_connection(connect, old_is_clean, new_is_clean):
    resumes = not old_is_clean and not new_is_clean
    other = connect().subscribe("will/+")
    old = connect(name="ann", clean_session=old_is_clean, will=("will/old", "gone")).subscribe("t")
    new = connect(name="ann", clean_session=new_is_clean, will=("will/new", "gone"))
    assert (old.session_present, new.session_present) == (False, resumes)
    assert old.hears() == ["closed"]
    assert other.hears() == [("will/old", 0, False)]
    new.subscribe("last")
    for topic in ("t", "last"):
        other.mqtt.publish(topic, "hello", 1)
    expected = [("t", 1, False)] * resumes + [("last", 1, False)]
    assert new.hears(len(expected)) == expected
    other.subscribe("no/other/will/came")


def test_a_resumed_session_gets_retained_messages_without_subscribing(connect):
    other = connect().subscribe("#")
    first = connect(name="ann", clean_session=False, will=("will", "gone")).subscribe("t")
    first.mqtt.publish("t", "kept", 1, retain=True)
    assert first.hears() == other.hears() == [("t", 1, False)]
    first.mqtt.socket().shutdown(socket.SHUT_RDWR)
    assert other.hears() == [("will", 0, False)]
    second = connect(name="ann", clean_session=False)
    assert (second.session_present, second.hears()) == (True, [("t", 1, True)])
    assert second.subscribe("t").hears() == [("t", 1, True)]


@pytest.mark.parametrize("topic", ["a/+", "a/#", "$SYS/a"])
def test_a_will_needs_a_topic_that_can_be_published_to(connect, topic):
    connect("closed", will=(topic, "gone", 0, True))


async def test_the_backlog_of_a_stalled_client_is_not_written_piece_by_piece():
    """Since Python 3.12, each write to a transport costs as much as the pieces that it holds."""
    ours, theirs = socket.socketpair()
    _, stream = await asyncio.open_connection(sock=ours)
    writer = Writer(stream, RetainedMessages())
    packets = [b"%999d\n" % number for number in range(5000)]
    for packet in packets:
        writer.write(packet)
        await asyncio.sleep(0)
    assert stream.transport.get_write_buffer_size() < 100_000
    reader, other_stream = await asyncio.open_connection(sock=theirs)
    assert await reader.readexactly(5_000_000) == b"".join(packets)
    await writer.close()
    other_stream.close()
