"""The embedded broker keeps to MQTT 3.1.1, as real clients see it."""

import asyncio
import logging
import queue
import resource
import signal
import socket
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from urllib.parse import urlsplit

import aiomqtt
import psutil
import pytest
from paho.mqtt import client as paho
from rig import PATIENCE, Port, Rig, free_port, until

from rps_broker.accepting import accepting
from rps_broker.broker import EmbeddedBroker
from rps_broker.connection import serve_client
from rps_broker.retained import RetainedMessages
from rps_broker.server import HOST, listen, local_broker
from rps_core.errors import BadInput
from rps_core.protocol.topics import SAVE

CONNECT = b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01x"
CONNACK = b"\x20\x02\x00\x00"
CONNECT_5 = b"\x10\x10\x00\x04MQTT\x05\x02\x00\x3c\x03\x21\x00\x14\x00\x00"


def url_of_broker(process):
    """A command's children listen only on the broker's port."""

    def ports():
        parent = psutil.Process(process.popen.pid)
        sockets = (parent.children() or [parent])[0].net_connections("tcp")
        return [each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN]

    return f"mqtt://{HOST}:{until(ports)[0]}"


class Client:
    """Sends without waiting for answers, and records what it receives, in order."""

    def __init__(self, port, name="", will=None, **options):
        self.mqtt = paho.Client(paho.CallbackAPIVersion.VERSION2, name, **options)
        self._heard = queue.Queue()
        hear = self._heard.put
        self.mqtt.on_connect = lambda *event: hear(str(event[3]))
        self.mqtt.on_disconnect = lambda *_: hear("closed")
        self.mqtt.on_subscribe = lambda *_: hear("SUBACK")
        self.mqtt.on_unsubscribe = lambda *_: hear("UNSUBACK")
        self.mqtt.on_message = lambda _, __, got: hear((got.topic, got.qos, got.retain))
        self.mqtt.max_inflight_messages_set(500)
        if will:
            self.mqtt.will_set(*will)
        self.mqtt.connect(HOST, port)

    def hears(self, count=1):
        until(lambda: self._has_heard(count), lambda: self._heard.queue)
        return [self._heard.get() for _ in range(count)]

    def _has_heard(self, count):
        for _ in range(200):
            if count and self._heard.qsize() >= count:
                break
            self.mqtt.loop(0.001)
        return self._heard.qsize() >= count

    def subscribe(self, topic, qos=1):
        self.mqtt.subscribe(topic, qos)
        assert self.hears() == ["SUBACK"]
        return self


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    """One broker for all these tests."""
    rig = Rig(tmp_path_factory.mktemp("embedded"))
    broker = Port(rig, free_port())
    broker.process = rig.rps("broker", "--port", broker.port).says("the broker is at")
    yield broker
    rig.close()


@pytest.fixture
def connect(embedded):
    """Connects clients. Afterwards it deletes the retained messages, for the next test."""
    retained = []

    def connect(**options):
        client = Client(embedded.port, **options)
        clients.callback(client.mqtt.disconnect)
        assert client.hears() == ["Success"]
        return client

    with ExitStack() as clients:
        yield connect
        cleaner = connect().subscribe([("#", 0), ("x/end-of-replay", 0)], 0)
        while (topic := cleaner.hears()[0][0]) != "x/end-of-replay":
            retained.append(topic)
        cleaner.mqtt.unsubscribe("#")
        for topic in retained:
            cleaner.mqtt.publish(topic, b"", retain=True)
        cleaner.mqtt.subscribe("cleared")
        assert cleaner.hears(2) == ["UNSUBACK", "SUBACK"]


def test_another_version_is_refused_with_code_1_and_disconnected(embedded):
    for version in ("5", "31"):
        client = embedded.client("mosquitto_sub", "-V", version, "-t", "t")
        client.popen.wait(PATIENCE)
        assert "protocol version" in client.err.lower()
    embedded.process.says("an MQTT 5 client").says("an MQTT 3.1 client")


def try_mqtt_5(url):
    with socket.create_connection((HOST, urlsplit(url).port), PATIENCE) as client:
        client.sendall(CONNECT_5)
        assert client.makefile("rb").read() == b"\x20\x02\x00\x01"


@pytest.mark.parametrize("command", ["broker --port 0", "serve --port 0", "play --paused {guide}"])
def test_each_command_logs_the_refusal_of_mqtt_5(rig, command):
    process = rig.rps(*command.format(guide=rig.guide(["A Y"])).split())
    try_mqtt_5(url_of_broker(process))
    process.says("refused an MQTT 5 client: set the client to MQTT 3.1.1")


async def test_the_refusal_of_mqtt_5_is_logged_once(caplog):
    async with local_broker() as url:
        for _ in range(3):
            await asyncio.to_thread(try_mqtt_5, url)
    assert [(each.name, "MQTT 5" in each.message) for each in caplog.records] == [("rps", True)]


@pytest.mark.parametrize(("sent", "asked"), [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1)])
def test_messages_and_wills_arrive_at_the_lower_qos(connect, sent, asked):
    qos = min(sent, asked)
    reader = connect().subscribe("t/+", 1 - asked).subscribe("t/+", asked)
    writer = connect(will=("t/will", "gone", sent, True)).subscribe("t/said", 0)
    writer.mqtt.publish("t/said", "hello", sent, retain=True)
    writer.hears()
    writer.mqtt.socket().shutdown(socket.SHUT_RDWR)
    assert reader.hears(2) == [("t/said", qos, False), ("t/will", qos, False)]
    for topic in ("t/said", "t/will"):
        assert connect().subscribe(topic, asked).hears() == [(topic, qos, True)]


def test_packets_sent_together_are_handled_in_order(embedded, connect):
    client = connect()
    embedded.process.signal(signal.SIGSTOP)
    for topic in ("a", "b"):
        client.mqtt.publish(topic, "page", 1, retain=True)
    client.mqtt.subscribe("a", 1)
    client.mqtt.subscribe("b", 1)
    client.mqtt.unsubscribe(["a", "b"])
    client.mqtt.publish("a", "unheard", 1)
    client.mqtt.subscribe("c", 1)
    client.mqtt.publish("c", "heard", 1)
    embedded.process.signal(signal.SIGCONT)
    replays = ["SUBACK", ("a", 1, True), "SUBACK", ("b", 1, True)]
    assert client.hears(7) == [*replays, "UNSUBACK", "SUBACK", ("c", 1, False)]


def test_what_is_sent_just_before_leaving_arrives_without_the_will(embedded, connect):
    reader, writer = connect().subscribe("#"), connect(will=("will", "gone"))
    embedded.process.signal(signal.SIGSTOP)
    for number in range(100):
        writer.mqtt.publish(str(number), "round")
    writer.mqtt.disconnect()
    embedded.process.signal(signal.SIGCONT)
    assert reader.hears(100) == [(str(number), 0, False) for number in range(100)]
    reader.subscribe("nothing/came/first")


def test_what_is_sent_just_before_the_connection_drops_arrives(embedded, connect):
    reader = connect().subscribe("t", 0)
    publish = b"\x30\x04\x00\x01t!"
    with socket.create_connection((HOST, embedded.port), PATIENCE) as client:
        client.sendall(CONNECT + publish * 200)
        client.shutdown(socket.SHUT_WR)
        assert reader.hears(200) == [("t", 0, False)] * 200


def test_a_log_is_written_500_at_a_time_and_read_40_at_a_time(connect):
    topics = [f"rps/cup/log/{page}" for page in range(2000)]
    client = connect().subscribe("rps/cup/log/+", 0)
    sent = [client.mqtt.publish(topic, "page", 1, retain=True) for topic in topics]
    assert client.hears(2000) == [(topic, 0, False) for topic in topics]
    until(lambda: client.hears(0) or all(message.is_published() for message in sent))
    reader = connect()
    for start in range(0, 2000, 40):
        batch = topics[start : start + 40]
        reader.mqtt.subscribe([(topic, 0) for topic in batch])
        reader.mqtt.unsubscribe(batch)
        assert reader.hears(42) == ["SUBACK", *((topic, 0, True) for topic in batch), "UNSUBACK"]


def test_a_client_that_returns_displaces_its_old_connection(connect):
    old = connect(name="ann").subscribe("t")
    new = connect(name="ann").subscribe("t")
    assert old.hears() == ["closed"]
    new.mqtt.publish("t", "hello")
    assert new.hears() == [("t", 0, False)]


def test_a_message_at_qos_2_that_is_sent_twice_arrives_once(embedded, connect):
    reader, publish = connect().subscribe("t", 0), b"\x06\x00\x01t\x00\x07!"
    with socket.create_connection((HOST, embedded.port), PATIENCE) as client:
        release, ping, disconnect = b"\x62\x02\x00\x07", b"\xc0\x00", b"\xe0\x00"
        client.sendall(CONNECT + b"\x34" + publish + b"\x3c" + publish + release * 2)
        client.sendall(ping + disconnect)
        answers = client.makefile("rb").read().removeprefix(CONNACK)
    assert answers == b"\x50\x02\x00\x07" * 2 + b"\x70\x02\x00\x07" * 2 + b"\xd0\x00"
    assert reader.hears() == [("t", 0, False)]
    reader.subscribe("nothing/else/came")


@pytest.mark.parametrize(
    "packet",
    [
        b"\x30\x00",  # no topic
        b"\x30\x03\x00\x09t",  # a topic longer than the packet
        b"\x32\x04\x00\x01t\x00",  # half a packet id
        b"\x36\x05\x00\x01t\x00\x01",  # QoS 3
        b"\x30\x03\x00\x01\xff",  # not UTF-8
        b"\x30\x03\x00\x01#",
        b"\x30\x03\x00\x01$",
        b"\x30\xff\xff\xff\xff\xff",  # a length that is too long
        b"\x82\x01\x00",  # half a SUBSCRIBE
        b"\xf0\x00",  # a reserved kind
        CONNECT,
    ],
)
def test_a_bad_packet_ends_only_its_own_connection(embedded, connect, packet):
    reader = connect().subscribe("#")
    with socket.create_connection((HOST, embedded.port), PATIENCE) as client:
        client.sendall(CONNECT + packet + b"\x30\x03\x00\x01t")
        assert client.makefile("rb").read() == CONNACK
    reader.subscribe("nothing/came")


def test_qos_2_is_granted_as_1(connect):
    client, granted = connect(), []
    client.mqtt.on_subscribe = lambda *event: granted.extend(code.value for code in event[3])
    client.mqtt.subscribe([("a", 2), ("b", 0)])
    assert until(lambda: client.hears(0) or granted) == [1, 0]


def test_the_end_of_a_replay_is_marked(connect):
    client = connect()
    for topic in ("t/a", "t/b"):
        client.mqtt.publish(topic, "kept", 1, retain=True)
    client.mqtt.subscribe("t/a", 0)
    client.mqtt.subscribe([("+/b", 0), ("x/end-of-replay", 1), ("+/+/end-of-replay", 0)])
    client.mqtt.publish("x/end-of-replay", "nobody is subscribed")
    client.mqtt.subscribe("last")
    replays = ["SUBACK", ("t/a", 0, True), "SUBACK", ("t/b", 0, True)]
    assert client.hears(6) == [*replays, ("x/end-of-replay", 0, True), "SUBACK"]


@asynccontextmanager
async def serving(broker):
    with listen(0) as listener:
        async with accepting(listener, partial(serve_client, broker)):
            yield listener.getsockname()[1]


async def test_filters_go_with_their_last_subscriber():
    broker = EmbeddedBroker(RetainedMessages())
    async with serving(broker) as port:
        async with aiomqtt.Client(HOST, port) as ann, aiomqtt.Client(HOST, port) as bob:
            await ann.subscribe([("shared", 0), ("own", 0), (SAVE, 0)])
            await bob.subscribe([("shared", 0), ("rps/#", 0)])
            await ann.unsubscribe(["shared", "own", "unknown"])
            assert list(broker.subscriptions) == ["shared", "rps/#"]
        await asyncio.to_thread(until, lambda: not broker.subscriptions and not broker.sessions)


async def test_an_exact_filter_is_not_compared_with_every_topic(monkeypatch):
    monkeypatch.setattr(EmbeddedBroker, "_matches", lambda *_: False)
    async with local_broker() as url, aiomqtt.Client(HOST, urlsplit(url).port) as client:
        await client.publish("log/0", "page", 1, retain=True)
        await client.subscribe("log/0")
        await client.publish("log/0", "page", 1)
        await client.unsubscribe("log/0")
        assert len(client.messages) == 2


async def test_local_brokers_are_separate_and_leave_nothing_behind(caplog):
    def process_state():
        levels = [logging.getLogger(name).level for name in ("", "amqtt", "asyncio", "rps")]
        return asyncio.all_tasks(), psutil.Process().num_fds(), levels

    async def fail_with_clients_connected():
        async with local_broker() as first, local_broker() as second:
            ports = [urlsplit(url).port for url in (first, second)]
            for greeting in (b"", CONNECT, CONNECT[:5], b"GET / HTTP/1.1\r\n" * 9):
                sockets.enter_context(socket.create_connection((HOST, ports[0]))).sendall(greeting)
            async with aiomqtt.Client(HOST, ports[0]) as ann, aiomqtt.Client(HOST, ports[1]) as bob:
                await ann.publish("t", "kept", 1, retain=True)
                for client in (ann, bob):
                    await client.subscribe("t")
                    await client.unsubscribe("t")
                assert (len(ann.messages), len(bob.messages)) == (1, 0)
            raise KeyError

    before = process_state()
    with ExitStack() as sockets, pytest.raises(KeyError):
        await fail_with_clients_connected()
    assert process_state() == before
    assert not caplog.records


def test_at_the_limit_on_open_files_clients_wait_and_there_is_no_traceback(rig):
    limit, port = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (64, 64)), free_port()
    broker = rig.rps("broker", "--port", port, preexec_fn=limit).says("the broker is at")
    early = Client(port)
    assert early.hears() == ["Success"]
    with ExitStack() as crowd:
        for _ in range(80):
            crowd.enter_context(socket.create_connection((HOST, port)))
        broker.says("too many open files (ulimit -n)")
        early.subscribe("still/served")
    assert Client(port).hears() == ["Success"]
    assert "Traceback" not in broker.err


def test_the_limit_on_open_files_is_raised_for_a_forked_broker_too(rig):
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (64, 1024))
    served = rig.rps("serve", "--port", 0, preexec_fn=limit).says("serving")
    port = urlsplit(url_of_broker(served)).port
    with ExitStack() as crowd:
        for _ in range(100):
            crowd.enter_context(socket.create_connection((HOST, port), PATIENCE))
        assert Client(port).hears() == ["Success"]


async def test_dollar_topics_reach_only_the_filters_that_name_them():
    broker = EmbeddedBroker(RetainedMessages())
    async with serving(broker) as port:
        broker.publish("$SYS/a", b"early", 1, retain=True)
        async with aiomqtt.Client(HOST, port) as ann, aiomqtt.Client(HOST, port) as bob:
            await ann.subscribe([("$SYS/a", 1), ("$SYS/#", 1)])
            await bob.subscribe([("#", 1), ("+/a", 1), ("+/+", 1)])
            broker.publish("$SYS/a", b"late", 1, retain=True)
            for client in (ann, bob):
                await client.unsubscribe("so/that/all/has/arrived")
            heard = [await anext(ann.messages) for _ in range(len(ann.messages))]
            assert [each.payload for each in heard] == [b"early", b"early", b"late", b"late"]
            assert len(bob.messages) == 0


@pytest.mark.any_loop
async def test_a_replay_may_exceed_the_backlog_but_a_stuck_client_may_not(monkeypatch):
    monkeypatch.setattr("rps_broker.writer.BACKLOG", 1000)
    megabyte = "x" * 2**20
    async with local_broker() as url, aiomqtt.Client(HOST, port := urlsplit(url).port) as client:
        for number in range(16):
            await client.publish(f"kept/{number}", megabyte, 1, retain=True)
        await client.subscribe("kept/+")
        await client.unsubscribe("kept/+")
        assert len(client.messages) == 16

        stuck = await asyncio.to_thread(lambda: Client(port))
        await asyncio.to_thread(lambda: (stuck.hears(), stuck.subscribe("flood", 0)))
        for _ in range(48):
            await client.publish("flood", megabyte, 1)
        await asyncio.to_thread(until, lambda: stuck.hears() == ["closed"])


def test_a_port_is_taken_if_something_answers_there(monkeypatch):
    """As on macOS and Windows, where binding succeeds beside a listener on every address."""
    bind = socket.create_server
    with bind((HOST, 0)) as users_broker:
        port = users_broker.getsockname()[1]
        monkeypatch.setattr(socket, "create_server", lambda address: bind((HOST, 0)))
        with pytest.raises(BadInput, match=f"port {port}: Address already in use"):
            listen(port)
