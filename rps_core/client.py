"""One connection to a broker: aiomqtt's client, with every workaround for it.

It overrides private callbacks of aiomqtt and paho, so read it against any new version of either.
"""

import asyncio
import logging
import math
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NoReturn, Self

import aiomqtt

from rps_core.diagnosis import HungUp, Rejected
from rps_core.errors import BadInput
from rps_core.settings import Node

KEEPALIVE = 5  # seconds; a silent connection is given up after two of them
ANSWER = 30.0  # seconds for a subscription, which on a slow link waits behind other traffic
PACKET = 1000  # bytes of topics in one packet, for brokers that take no more than 1 KiB
READ = 2**14  # bytes from one socket before the others get their turn


class Client(aiomqtt.Client):
    """Use as `async with`, with `raise_when_lost` beside it. All its failures are an OSError."""

    def __init__(
        self,
        node: Node,
        identifier: str,
        will: tuple[str, str] | None,
        arrive: Callable[[str, bytes, bool], None],
    ) -> None:
        """`arrive` gets each message's topic, its payload, and whether it was a stored one."""
        if sys.platform == "win32" and not isinstance(
            asyncio.get_running_loop(), asyncio.SelectorEventLoop
        ):
            raise BadInput("on Windows, rps-live needs to run on an asyncio.SelectorEventLoop")
        super().__init__(
            node.host,
            node.port,
            identifier=identifier,
            username=node.username,
            password=node.password,
            tls_context=node.tls,
            transport="websockets" if node.scheme.startswith("ws") else "tcp",
            websocket_path=node.path,
            will=will and aiomqtt.Will(*will, qos=1, retain=True),
            keepalive=KEEPALIVE,
            timeout=math.inf,  # its own timeouts can swallow a cancellation
            max_inflight_messages=0,  # the roles have their own windows
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            logger=logging.Logger("mqtt", logging.CRITICAL),
        )
        self._client.disable_logger()
        self.unacknowledged = 0
        self.round_trip: float | None = None  # seconds from our CONNECT to the broker's answer
        self._arrive = arrive
        self._on_answers: dict[int | None, Callable[[list[int]], None]] = {}
        self._greeted_at = 0.0
        self._ended: asyncio.Future[Exception] = self._loop.create_future()
        self._unread = bytearray()
        self._recv = self._client._sock_recv
        vars(self._client)["_sock_recv"] = self._recv_buffered

    async def __aenter__(self) -> Self:
        """aiomqtt neither notices a hang-up during the handshake, nor cleans up a cancelled one."""
        handshake = self._loop.create_task(super().__aenter__())
        either: list[asyncio.Future[Any]] = [handshake, self._ended]
        try:
            async with asyncio.timeout(2 * KEEPALIVE):
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if self._ended.done() and self.round_trip is None:
                raise self._ended.result()
            return await handshake
        except BaseException as error:
            handshake.cancel()
            self._end(HungUp())
            if isinstance(error, aiomqtt.MqttCodeError):
                raise Rejected(getattr(error.rc, "value", error.rc), str(error)) from None
            if isinstance(error, aiomqtt.MqttError):
                raise error.__context__ or HungUp() from None
            raise

    async def __aexit__(self, *_: object) -> None:
        """A clean disconnect cancels the will, so it is only for when all else has arrived."""
        if not self._ended.done() and not self.unacknowledged:
            self._client.disconnect()
            self._write()
        self._end(HungUp())

    async def raise_when_lost(self) -> NoReturn:
        raise await asyncio.shield(self._ended)

    def publish_nowait(self, topic: str, payload: str, retain: bool) -> None:
        """Publish at QoS 1. `publish` would need a task for each, and scans all that wait."""
        self.unacknowledged += 1
        self._client.publish(topic, payload, 1, retain)

    def subscribe_nowait(
        self, topics: Sequence[str], qos: int, on_answer: Callable[[list[int]], None]
    ) -> None:
        """Send one SUBSCRIBE. `on_answer` gets the code for each topic, if a SUBACK ever comes."""
        _, packet_id = self._client.subscribe([(topic, qos) for topic in topics])
        self._on_answers[packet_id] = on_answer

    def unsubscribe_nowait(self, topics: Sequence[str]) -> None:
        """Send one UNSUBSCRIBE. Nothing waits for the answer, which some brokers never send."""
        self._client.unsubscribe(list(topics))

    def pause_reading(self) -> None:
        """Stop reading the socket, so that TCP applies backpressure to the broker."""
        if sock := self._client.socket():
            self._loop.remove_reader(sock.fileno())

    def resume_reading(self) -> None:
        if sock := self._client.socket():
            self._loop.add_reader(sock.fileno(), self._read)

    async def flush(self, patience: float) -> bool:
        """Wait until every publish is acknowledged, or for `patience` seconds without progress."""
        left, deadline = math.inf, math.inf
        while self.unacknowledged and not self._ended.done() and time.monotonic() < deadline:
            if self.unacknowledged < left:
                left, deadline = self.unacknowledged, time.monotonic() + patience
            await asyncio.sleep(0.002)
        return not self.unacknowledged

    def _on_subscribe(self, client: Any, userdata: Any, mid: int, codes: Any, *more: Any) -> None:
        if on_answer := self._on_answers.pop(mid, None):
            on_answer([code.value for code in codes])
        else:
            super()._on_subscribe(client, userdata, mid, codes, *more)

    async def subscribe_all(self, topics: Sequence[str], qos: int = 0) -> list[str]:
        """Subscribe in as few packets as may be, and return the topics that were refused."""
        calls = [self.subscribe([(topic, qos) for topic in some]) for some in _packets(topics)]
        codes = [code for answer in await _answers(calls) for code in answer]
        return [topic for topic, code in zip(topics, codes, strict=False) if code not in (0, 1)]

    async def unsubscribe_all(self, topics: Sequence[str]) -> None:
        await _answers([self.unsubscribe(some) for some in _packets(topics)])

    def _on_message(self, client: Any, userdata: Any, message: Any) -> None:
        """Hand it straight over: `messages` would start a task for each."""
        self._arrive(message.topic, message.payload, message.retain)

    def _on_publish(self, *_: Any, **__: Any) -> None:
        self.unacknowledged -= 1

    def _on_connect(self, *arguments: Any, **more: Any) -> None:
        self.round_trip = time.monotonic() - self._greeted_at
        super()._on_connect(*arguments, **more)

    def _on_disconnect(self, *_: Any, **__: Any) -> None:
        if not self._ended.done():  # paho holds a lock here, and closes the socket itself
            self._ended.set_result(HungUp())

    # paho makes these two calls from the thread that connects, as well. By the loop's next turn
    # the socket may be closed, which aiomqtt does not check.

    def _on_socket_open(self, *_: Any, **__: Any) -> None:
        self._greeted_at = time.monotonic()
        self._loop.call_soon_threadsafe(self._watch)

    def _on_socket_register_write(self, *_: Any, **__: Any) -> None:
        self._loop.call_soon_threadsafe(self._write)

    def _on_socket_unregister_write(self, client: Any, userdata: Any, sock: Any) -> None:
        self._loop.remove_writer(sock.fileno())

    def _watch(self) -> None:
        if self._ended.done():
            self._client._sock_close()
        elif sock := self._client.socket():
            self._loop.add_reader(sock.fileno(), self._read)
            self._misc_task = self._loop.create_task(self._misc_loop())

    def _read(self) -> None:
        try:
            self._client.loop_read()
            while (sock := self._client.socket()) and (self._unread or _pending(sock)):
                self._client.loop_read()
        except Exception as error:  # paho raises all sorts when the peer does not speak MQTT
            self._end(ConnectionError(f"not MQTT ({error})"))
        self._tune("TCP_QUICKACK", 1)  # or a stock Mosquitto's next packet waits for 40 ms

    def _recv_buffered(self, size: int) -> bytes:
        """paho makes three system calls for each packet, and only logs why one failed."""
        if not self._unread:
            try:
                self._unread += self._recv(READ)
            except BlockingIOError:
                raise
            except OSError as error:
                self._end(HungUp() if isinstance(error, ConnectionError) else error)
                raise
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def _write(self) -> None:
        self._tune("TCP_CORK", 1)  # paho sends each packet by itself; now a batch leaves as one
        self._client.loop_write()
        self._tune("TCP_CORK", 0)
        if (sock := self._client.socket()) and self._client.want_write():
            self._loop.add_writer(sock.fileno(), self._write)

    def _tune(self, option: str, value: int) -> None:
        """For speed alone, where the system has the option and the socket is no WebSocket."""
        if isinstance(sock := self._client.socket(), socket.socket) and hasattr(socket, option):
            with suppress(OSError):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)

    def _end(self, why: Exception) -> None:
        if not self._ended.done():
            self._ended.set_result(why)
        self._client._sock_close()


def _pending(sock: Any) -> bool:
    """Whether TLS or a WebSocket holds bytes of which the loop will not tell."""
    return hasattr(sock, "pending") and sock.pending() > 0


def _packets(topics: Sequence[str]) -> Iterator[list[str]]:
    size = PACKET // (max(map(len, topics)) + 3)
    return (list(topics[start : start + size]) for start in range(0, len(topics), size))


async def _answers(calls: list[Any]) -> list[Any]:
    async with asyncio.timeout(ANSWER):
        answers = await asyncio.gather(*calls, return_exceptions=True)
    if any(isinstance(answer, aiomqtt.MqttError) for answer in answers):
        raise HungUp
    return answers
