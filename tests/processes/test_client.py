"""The three layers of the MQTT client, on Mosquitto."""

import asyncio
import socket
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from proxy import PUBACK, SUBACK, UNSUBACK, Proxy
from rig import PATIENCE, Mosquitto, Port, Rig, free_port

from rps_core.client import Client, plain, tuning
from rps_core.client.fixes import FixedClient
from rps_core.client.plain import PlainClient
from rps_core.diagnosis import HungUp
from rps_core.settings import Broker

every_layer = pytest.mark.parametrize("layer", [PlainClient, FixedClient, Client])
fixed_layers = pytest.mark.parametrize("layer", [FixedClient, Client])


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


def connect(layer, url, on_message=lambda *_: None):
    return layer(Broker(url).nodes[0], "", None, on_message)


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.005)


async def subscribe(client, topic):
    answers = []
    client.subscribe_nowait([topic], 0, answers.append)
    await until(lambda: answers)
    assert answers == [[0]]


@every_layer
async def test_calls_reach_the_broker_in_order_and_nothing_is_left_behind(mosquitto, layer):
    heard, answers = [], []
    before = asyncio.all_tasks(), psutil.Process().num_fds()
    async with connect(layer, mosquitto.url, lambda *message: heard.append(message)) as client:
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


@every_layer
@pytest.mark.parametrize("callback", ["message", "answer"])
async def test_a_bug_in_a_callback_is_raised_as_itself(mosquitto, layer, callback):
    def fail(*_):
        raise KeyError("our bug")

    async with connect(layer, mosquitto.url, fail) as client:
        client.subscribe_nowait(["a"], 0, fail if callback == "answer" else lambda _: None)
        client.publish_nowait("a", "hello", False)
        with pytest.raises(KeyError, match="our bug"):
            await asyncio.wait_for(client.raise_when_lost(), PATIENCE)


@every_layer
async def test_a_lost_connection_is_an_os_error_and_ends_a_flush(mosquitto, layer):
    with Proxy(mosquitto, drops=lambda kind, _: kind == PUBACK) as proxy:
        async with connect(layer, proxy.url) as client, asyncio.timeout(PATIENCE):
            client.publish_nowait("a", "hello", False)
            assert not await client.flush(0.01)
            asyncio.get_running_loop().call_soon(proxy.cut)
            assert not await client.flush(2 * PATIENCE)
            with pytest.raises(HungUp):
                await client.raise_when_lost()


@every_layer
@pytest.mark.parametrize("transport", ["tcp", "websockets"])
async def test_the_callback_can_pause_reading(mosquitto, layer, transport):
    heard = []

    def hear(topic, payload, retained):
        heard.append(int(payload))
        if len(heard) % 10 == 0:
            reader.pause_reading()

    url = mosquitto.url if transport == "tcp" else mosquitto.websockets.url
    async with connect(layer, url, hear) as reader, connect(layer, mosquitto.url) as writer:
        await subscribe(reader, "a")
        for number in range(30):
            writer.publish_nowait("a", str(number), False)
        for count in (10, 20, 30):
            await until(lambda count=count: len(heard) >= count)
            await subscribe(writer, "b")  # a round trip, in which more could have been delivered
            assert heard == list(range(count))
            reader.resume_reading()


@fixed_layers
async def test_a_paused_client_outlasts_its_keepalive(mosquitto, layer):
    async with connect(layer, mosquitto.url) as client:
        client.pause_reading()
        client._check_each_second()
        client._client._ping_t = 1e-9  # a ping from long ago, whose answer we have not read
        client._check_each_second()
        client.resume_reading()
        await subscribe(client, "a")


@fixed_layers
async def test_a_ping_that_is_never_answered_ends_the_connection(mosquitto, layer):
    async with connect(layer, mosquitto.url) as client:
        client._check_each_second()
        client._client._ping_t = 1e-9
        client._check_each_second()
        with pytest.raises(HungUp):
            await asyncio.wait_for(client.raise_when_lost(), PATIENCE)


@fixed_layers
async def test_lost_pubacks_fill_no_table(mosquitto, layer):
    with Proxy(mosquitto, drops=lambda kind, number: kind == PUBACK and number % 5) as proxy:
        async with connect(layer, proxy.url) as client:
            for _ in range(2):
                client._client._last_mid = 0  # as when the packet ids wrap around
                for _ in range(100):
                    client.publish_nowait("a", "hello", False)
                assert await client.flush(5)
                assert not client._client._out_messages


@every_layer
async def test_a_connection_that_acknowledges_nothing_is_dropped(mosquitto, layer):
    with Proxy(mosquitto, drops=lambda kind, _: kind == PUBACK) as proxy:
        async with connect(layer, proxy.url) as client:
            client.publish_nowait("a", "hello", False)
            for _ in range(plain.STALL_TIMEOUT + 1):
                client._check_each_second()
            with pytest.raises(ConnectionError, match="no publish was acknowledged"):
                await asyncio.wait_for(client.raise_when_lost(), 1)


@every_layer
async def test_answers_that_never_come_leak_nothing(mosquitto, layer, monkeypatch):
    for module in (plain, tuning):
        monkeypatch.setattr(module, "ANSWER_TIMEOUT", 0.01)
    with Proxy(mosquitto, drops=lambda kind, _: kind in (SUBACK, UNSUBACK)) as proxy:
        async with connect(layer, proxy.url) as client:
            idle_tasks, callbacks = set(client._tasks), [lambda codes: None]
            callback = weakref.ref(callbacks[0])
            client.subscribe_nowait(["a"], 0, callbacks.pop())
            client.unsubscribe_nowait(["a"])
            await until(lambda: client._check_each_second() or not callback())
            await until(lambda: client._tasks == idle_tasks)
            client.publish_nowait("a", "still connected", False)
            assert await client.flush(PATIENCE)


async def test_a_burst_survives_partial_sends_over_a_websocket(mosquitto):
    heard, payloads = [], [f"{number:<3000}" for number in range(200)]
    async with (
        connect(Client, mosquitto.url, lambda _, payload, __: heard.append(payload)) as reader,
        connect(Client, mosquitto.websockets.url) as writer,
    ):
        await subscribe(reader, "a")
        tcp = writer._tcp

        class NarrowSocket:
            """Takes part of each frame, as a socket does when its buffer is nearly full."""

            def __getattr__(self, name):
                return getattr(tcp, name)

            def send(self, data):
                return tcp.send(data[:2000])

        writer._client.socket()._socket = NarrowSocket()
        for payload in payloads:
            writer.publish_nowait("a", payload, False)
        assert await writer.flush(5)
        await until(lambda: len(heard) == len(payloads))
    assert heard == [payload.encode() for payload in payloads]


async def test_connecting_does_not_need_the_default_thread_pool(mosquitto):
    loop, release = asyncio.get_running_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    busy = loop.run_in_executor(None, release.wait)
    try:
        async with connect(Client, f"mqtt://localhost:{mosquitto.port}") as client:
            await subscribe(client, "a")
    finally:
        release.set()
        await busy


@pytest.mark.parametrize("scheme", ["mqtt", "ws"])
async def test_a_cancelled_attempt_closes_its_socket(scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = connect(Client, f"{scheme}://127.0.0.1:{silent.getsockname()[1]}")
        client._client._connect_timeout = 0.2  # how long the thread waits for a handshake
        attempt = asyncio.create_task(client.__aenter__())
        with (await asyncio.to_thread(silent.accept))[0] as peer:
            attempt.cancel()
            await asyncio.wait([attempt])
            peer.settimeout(5)
            await asyncio.to_thread(peer.makefile("rb").read)  # returns once the client has closed
