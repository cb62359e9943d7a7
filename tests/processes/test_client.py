"""The MQTT client, on Mosquitto and on a strict WebSocket server."""

import asyncio
import socket
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import psutil
import pytest
from proxy import PUBACK, SUBACK, UNSUBACK, Proxy
from rig import PATIENCE, Mosquitto, Port, Rig, free_port
from websockets.asyncio.server import serve

from rps_core.mqtt.client import STALL_TIMEOUT, Client
from rps_core.mqtt.diagnosis import HungUp
from rps_core.mqtt.settings import Broker

CONNACK = b"\x20\x02\x00\x00"
HELLO = b"\x31\x08\x00\x01ahello"  # a retained PUBLISH on the topic "a"


@pytest.fixture(scope="module")
def mosquitto(tmp_path_factory):
    """One broker for all these tests, which retain nothing. It also takes WebSocket clients."""
    rig, port = Rig(tmp_path_factory.mktemp("client")), free_port()
    websockets = f"listener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4"
    broker = Mosquitto(rig, f"allow_anonymous true\nmax_queued_messages 10000\n{websockets}")
    broker.websockets = Port(rig, port)
    broker.websockets.url = f"ws://127.0.0.1:{port}"
    yield broker
    rig.close()


def connect(url, on_message=lambda *_: None):
    return Client(Broker(url).nodes[0], "", None, on_message)


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.005)


async def subscribe(client, topic):
    answers = []
    client.subscribe_nowait([topic], 0, answers.append)
    await until(lambda: answers)
    assert answers == [[0]]


async def test_calls_reach_the_broker_in_order_and_nothing_is_left_behind(mosquitto):
    heard, answers = [], []
    before = asyncio.all_tasks(), psutil.Process().num_fds()
    async with connect(mosquitto.url, lambda *message: heard.append(message)) as client:
        client.publish_nowait("a", "too early", False)
        client.subscribe_nowait(["a", "b"], 1, answers.append)
        client.publish_nowait("a", "in time", False)
        client.unsubscribe_nowait(["a"])
        client.publish_nowait("a", "too late", False)
        client.publish_nowait("b", "last", False)
        assert client.unacknowledged == 4
        assert await client.flush(PATIENCE)
        await until(lambda: len(heard) == 2)
    assert heard == [("a", b"in time", False), ("b", b"last", False)]
    assert answers == [[1, 1]]
    assert (asyncio.all_tasks(), psutil.Process().num_fds()) == before


@pytest.mark.parametrize("callback", ["message", "answer"])
async def test_a_bug_in_a_callback_is_raised_as_itself(mosquitto, callback):
    def fail(*_):
        raise KeyError("our bug")

    async with connect(mosquitto.url, fail) as client:
        client.subscribe_nowait(["a"], 0, fail if callback == "answer" else lambda _: None)
        client.publish_nowait("a", "hello", False)
        with pytest.raises(KeyError, match="our bug"):
            await asyncio.wait_for(client.raise_when_lost(), PATIENCE)


async def test_a_lost_connection_is_an_os_error_and_ends_a_flush(mosquitto):
    with Proxy(mosquitto, drops=lambda kind, _: kind == PUBACK) as proxy:
        async with connect(proxy.url) as client, asyncio.timeout(PATIENCE):
            client.publish_nowait("a", "hello", False)
            assert not await client.flush(0.01)
            asyncio.get_running_loop().call_soon(proxy.cut)
            assert not await client.flush(2 * PATIENCE)
            with pytest.raises(HungUp):
                await client.raise_when_lost()


@pytest.mark.parametrize("transport", ["tcp", "websockets"])
async def test_the_callback_can_pause_reading(mosquitto, transport):
    heard = []

    def hear(topic, payload, retained):
        heard.append(int(payload))
        if len(heard) % 10 == 0:
            reader.pause_reading()

    url = mosquitto.url if transport == "tcp" else mosquitto.websockets.url
    async with connect(url, hear) as reader, connect(mosquitto.url) as writer:
        await subscribe(reader, "a")
        for number in range(30):
            writer.publish_nowait("a", str(number), False)
        for count in (10, 20, 30):
            await until(lambda count=count: len(heard) >= count)
            await subscribe(writer, "b")  # a round trip, in which more could have been delivered
            assert heard == list(range(count))
            reader.resume_reading()


async def test_a_paused_client_outlasts_its_keepalive(mosquitto):
    async with connect(mosquitto.url) as client:
        client.pause_reading()
        client._check_each_second()
        client._client._ping_t = 1e-9  # a ping from long ago, whose answer we have not read
        client._check_each_second()
        client.resume_reading()
        await subscribe(client, "a")


async def test_a_ping_that_is_never_answered_ends_the_connection(mosquitto):
    async with connect(mosquitto.url) as client:
        client._check_each_second()
        client._client._ping_t = 1e-9
        client._check_each_second()
        with pytest.raises(HungUp):
            await asyncio.wait_for(client.raise_when_lost(), PATIENCE)


async def test_lost_pubacks_fill_no_table(mosquitto):
    with Proxy(mosquitto, drops=lambda kind, number: kind == PUBACK and number % 5) as proxy:
        async with connect(proxy.url) as client:
            for _ in range(2):
                client._client._last_mid = 0  # as when the packet ids wrap around
                for _ in range(100):
                    client.publish_nowait("a", "hello", False)
                assert await client.flush(5)
                assert client.unacknowledged == 0


async def test_a_connection_that_acknowledges_nothing_is_dropped(mosquitto):
    with Proxy(mosquitto, drops=lambda kind, _: kind == PUBACK) as proxy:
        async with connect(proxy.url) as client:
            client.publish_nowait("a", "hello", False)
            for _ in range(STALL_TIMEOUT + 1):
                client._check_each_second()
            with pytest.raises(ConnectionError, match="no publish was acknowledged"):
                await asyncio.wait_for(client.raise_when_lost(), 1)


async def test_answers_that_never_come_leak_nothing(mosquitto, monkeypatch):
    monkeypatch.setattr("rps_core.mqtt.client.ANSWER_TIMEOUT", 0.01)
    with Proxy(mosquitto, drops=lambda kind, _: kind in (SUBACK, UNSUBACK)) as proxy:
        async with connect(proxy.url) as client:
            callbacks = [lambda codes: None]
            callback = weakref.ref(callbacks[0])
            client.subscribe_nowait(["a"], 0, callbacks.pop())
            client.unsubscribe_nowait(["a"])
            await until(lambda: not callback())
            client.publish_nowait("a", "still connected", False)
            assert await client.flush(PATIENCE)


@pytest.mark.parametrize("transport", ["tcp", "websockets"])
async def test_a_burst_survives_partial_sends(mosquitto, transport):
    heard, payloads = [], [f"{number:<3000}" for number in range(200)]
    url = mosquitto.url if transport == "tcp" else mosquitto.websockets.url
    async with (
        connect(url, lambda _, payload, __: heard.append(payload)) as reader,
        connect(url) as writer,
    ):
        await subscribe(reader, "a")
        writer._stream._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**14)
        for payload in payloads:
            writer.publish_nowait("a", payload, False)
        await asyncio.sleep(0)
        unsent = writer._stream._writer.transport.get_write_buffer_size()
        assert unsent  # the socket took only a part
        assert await writer.flush(PATIENCE)
        await until(lambda: len(heard) == len(payloads))
    assert heard == [payload.encode() for payload in payloads]


@asynccontextmanager
async def strict_websocket_server(talk, **options):
    """Accepts an MQTT connection, then lets `talk` go on. It closes on any frame without a mask."""

    async def accept(websocket):
        await websocket.recv()
        await websocket.send(CONNACK)
        await talk(websocket)

    async with serve(accept, "127.0.0.1", 0, subprotocols=["mqtt"], **options) as server:
        yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def test_a_strict_websocket_server_accepts_our_pongs_and_our_close():
    heard, close_codes = [], []

    async def talk(websocket):
        for _ in range(3):
            await (await websocket.ping(b"are you there?"))
        await websocket.send([HELLO[:3], HELLO[3:] + HELLO])  # packets need not align with frames
        await websocket.close()
        close_codes.append(websocket.close_code)

    async with (
        strict_websocket_server(talk) as url,
        connect(url, lambda *message: heard.append(message)) as client,
    ):
        with pytest.raises(HungUp):
            await asyncio.wait_for(client.raise_when_lost(), PATIENCE)
    assert heard == [("a", b"hello", True)] * 2
    assert close_codes == [1000]


async def test_a_server_that_speaks_first_and_not_in_mqtt_ends_the_connection():
    async def greet(websocket):
        await websocket.send(b"\xf0\x00")  # it arrives together with the handshake's answer
        await websocket.wait_closed()

    async with serve(greet, "127.0.0.1", 0, subprotocols=["mqtt"]) as server:
        with pytest.raises(HungUp):
            await connect(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}").__aenter__()


async def test_a_failed_websocket_handshake_is_named(mosquitto):
    def refuse(connection, _request):
        return connection.respond(404, "")

    async with strict_websocket_server(None, process_request=refuse) as url:
        with pytest.raises(ConnectionError, match=r"WebSocket handshake failed.*HTTP 404"):
            await connect(url).__aenter__()
    with pytest.raises(HungUp):
        await connect(f"ws://127.0.0.1:{mosquitto.port}").__aenter__()


@pytest.mark.parametrize(
    "packet",
    [b"\x30\x01\x00", b"\x30\x03\x00\x09a", b"\x30\x03\x00\x01\xff", b"\x32\x03\x00\x01a"],
    ids=["no topic", "topic cut short", "topic not UTF-8", "no packet id"],
)
async def test_a_malformed_publish_ends_the_connection_and_is_not_delivered(packet):
    heard = []

    async def talk(websocket):
        await websocket.recv()
        await websocket.send(packet + HELLO)
        await websocket.wait_closed()

    async with (
        strict_websocket_server(talk) as url,
        connect(url, lambda *message: heard.append(message)) as client,
    ):
        client.publish_nowait("a", "go on", False)
        with pytest.raises(HungUp):
            await asyncio.wait_for(client.raise_when_lost(), PATIENCE)
    assert heard == []


async def test_connecting_does_not_need_the_default_thread_pool(mosquitto):
    loop, release = asyncio.get_running_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    busy = loop.run_in_executor(None, release.wait)
    try:
        async with connect(f"mqtt://localhost:{mosquitto.port}") as client:
            await subscribe(client, "a")
    finally:
        release.set()
        await busy


@pytest.mark.parametrize("scheme", ["mqtt", "mqtts", "ws"])
async def test_a_cancelled_attempt_closes_its_socket(scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = connect(f"{scheme}://127.0.0.1:{silent.getsockname()[1]}")
        attempt = asyncio.create_task(client.__aenter__())
        with (await asyncio.to_thread(silent.accept))[0] as peer:
            attempt.cancel()
            await asyncio.wait([attempt])
            peer.settimeout(5)
            await asyncio.to_thread(peer.makefile("rb").read)  # returns once the client has closed
