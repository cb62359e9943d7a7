"""One connection to a broker, on aiomqtt's public API.

aiomqtt's calls wait for the broker's answer, so awaiting each in turn sends one message per round
trip. The `_nowait` methods here start a task for the call and return. Tasks start in the order in
which they were created, so the packets leave in the order of the calls.

A client is used for one connection. To reconnect, make a new one.
"""

import asyncio
import logging
import math
import socket
import sys
import time
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, NoReturn, Self

import aiomqtt

from rps_core.diagnosis import HungUp, Rejected
from rps_core.errors import BadInput
from rps_core.settings import Node

KEEPALIVE = 5  # seconds between pings
STALL_TIMEOUT = 2 * KEEPALIVE  # seconds to wait for a CONNACK, or for the next PUBACK
ANSWER_TIMEOUT = 60  # seconds to wait for a SUBACK, which on a slow link queues behind messages

OnMessage = Callable[[str, bytes, bool], None]  # gets the topic, the payload and the retain flag
OnAnswer = Callable[[list[int]], None]  # gets the SUBACK's return code for each filter


class PlainClient(aiomqtt.Client):
    """Use it in `async with`, and await `raise_when_lost` meanwhile.

    Every failure of the connection is an OSError. An exception in a callback ends the connection
    too, and `raise_when_lost` raises it unchanged.
    """

    def __init__(
        self, node: Node, identifier: str, will: tuple[str, str] | None, on_message: OnMessage
    ) -> None:
        """`will` is the topic and payload of a retained last will."""
        loop = asyncio.get_running_loop()
        if sys.platform == "win32" and not isinstance(loop, asyncio.SelectorEventLoop):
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
            timeout=math.inf,  # aiomqtt's own timeouts can swallow a cancellation
            max_inflight_messages=0,  # no limit; the caller bounds `unacknowledged`
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            logger=logging.Logger("mqtt", logging.CRITICAL),  # it warns above ten pending calls
        )
        self.unacknowledged = 0  # publishes that wait for a PUBACK
        self.round_trip: float | None = None  # seconds until the broker's CONNACK
        self._message_callback = on_message
        self._ended: asyncio.Future[BaseException] = loop.create_future()
        self._tasks: set[asyncio.Task[None]] = set()
        self._publishes: deque[asyncio.Task[None]] = deque()
        self._progress = asyncio.Event()  # set by each PUBACK, and by the end of the connection
        self._seconds_stalled = 0
        self._paused = False
        self._resumed = asyncio.Event()

    async def __aenter__(self) -> Self:
        async with asyncio.timeout(STALL_TIMEOUT):
            await self._connect()
        self._start(self._receive())
        self._start(self._keep_checking())
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._disconnect()
        finally:
            self._end(HungUp())
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def raise_when_lost(self) -> NoReturn:
        raise await asyncio.shield(self._ended)

    def publish_nowait(self, topic: str, payload: str, retain: bool) -> None:
        """Publish at QoS 1."""

        async def publish() -> None:
            await self.publish(topic, payload, qos=1, retain=retain)
            # PUBACKs come in order. If an earlier one is missing, the broker has dropped it.
            while (earlier := self._publishes.popleft()) is not task:
                earlier.cancel()
            self._acknowledge(remaining=len(self._publishes))

        self._publishes.append(task := self._start(publish()))
        self.unacknowledged += 1

    def subscribe_nowait(self, topics: Sequence[str], qos: int, on_answer: OnAnswer) -> None:
        """Send one SUBSCRIBE. `on_answer` is not called if the SUBACK never comes."""

        async def subscribe() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(ANSWER_TIMEOUT):
                    codes = await self.subscribe([(topic, qos) for topic in topics])
                on_answer([code if isinstance(code, int) else code.value for code in codes])

        self._start(subscribe())

    def unsubscribe_nowait(self, topics: Sequence[str]) -> None:
        """Send one UNSUBSCRIBE. Some brokers never answer it."""

        async def unsubscribe() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(ANSWER_TIMEOUT):
                    await self.unsubscribe(list(topics))

        self._start(unsubscribe())

    def pause_reading(self) -> None:
        """Deliver no message until `resume_reading`. The message callback may call either."""
        self._paused = True
        self._resumed.clear()

    def resume_reading(self) -> None:
        self._paused = False
        self._resumed.set()

    async def flush(self, patience: float) -> bool:
        """Return True once every publish is acknowledged.

        Return False if the connection ends first, or no PUBACK comes for `patience` seconds.
        """
        with suppress(TimeoutError):
            while self.unacknowledged and not self._ended.done():
                self._progress.clear()
                async with asyncio.timeout(patience):
                    await self._progress.wait()
        return not self.unacknowledged

    async def _connect(self) -> None:
        started = time.monotonic()
        try:
            await super().__aenter__()
        except aiomqtt.MqttCodeError as error:
            raise Rejected(getattr(error.rc, "value", error.rc), str(error)) from None
        except aiomqtt.MqttError as error:
            raise error.__context__ or HungUp() from None
        self.round_trip = time.monotonic() - started

    async def _disconnect(self) -> None:
        with suppress(aiomqtt.MqttError, TimeoutError):
            async with asyncio.timeout(KEEPALIVE):
                await super().__aexit__(None, None, None)

    async def _receive(self) -> None:
        async for message in self.messages:
            while self._paused:
                await self._resumed.wait()
            self._message_callback(message.topic.value, message.payload, message.retain)

    async def _keep_checking(self) -> NoReturn:
        while True:
            await asyncio.sleep(1)
            self._check_each_second()

    def _check_each_second(self) -> None:
        """Drop a connection whose publishes are no longer acknowledged.

        This counts calls and reads no clock, so time spent suspended is not blamed on the broker.
        """
        stalled = self.unacknowledged and not self._paused
        self._seconds_stalled = self._seconds_stalled + 1 if stalled else 0
        if self._seconds_stalled > STALL_TIMEOUT:
            self._end(ConnectionError(f"no publish was acknowledged for {STALL_TIMEOUT} s"))

    def _acknowledge(self, remaining: int) -> None:
        self.unacknowledged = remaining
        self._seconds_stalled = 0
        self._progress.set()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a task until the client is closed. If it fails, the connection ends."""

        def on_done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._end(HungUp() if isinstance(error, aiomqtt.MqttError) else error)

        self._tasks.add(task := asyncio.create_task(work, name="mqtt client"))
        task.add_done_callback(on_done)
        return task

    def _end(self, why: BaseException) -> None:
        """Record why the connection ended. The first reason counts."""
        if not self._ended.done():
            self._ended.set_result(why)
            self._progress.set()
