"""The one MQTT link: it keeps itself connected, and moves envelopes in and out."""

import asyncio
import itertools
import logging
import math
import random
import secrets
import socket
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import NoReturn, Self

import aiomqtt

from rps_core.diagnosis import SocketErrors, cause, refusal
from rps_core.errors import NoConnection
from rps_core.junk import Junk
from rps_core.messages import RoleName, Status
from rps_core.role import Connection, Event
from rps_core.settings import Node, Settings
from rps_core.topics import EVERY, RETAINED, Envelope, decode, encode

KEEPALIVE = 5  # seconds; a silent connection is given up after two of them
BACKOFF = (0.1, 2.0)  # the first and the longest wait between attempts to connect
IN_FLIGHT = 50  # publishes that may await their acknowledgement
BUFFER = 10_000  # messages each way; a full inbox drops its oldest, a full outbox its newest
GOODBYE = 1.0  # seconds that closing waits for the last messages to leave

log = logging.getLogger("rps")


class Link:
    """Use as `async with`. It reconnects for ever, unless the broker refuses it."""

    def __init__(
        self, settings: Settings, channels: Sequence[str], junk: Junk, title: RoleName | None = None
    ) -> None:
        self.up = asyncio.Event()
        self._settings = settings
        self._junk = junk
        self._title = title
        self._filters = [f"{settings.name or '+'}/{channel}" for channel in channels]
        if settings.name and "status/+" in channels:
            self._filters.append(f"{EVERY}/status/+")
        self._filters += [f"{own.name}/{own.channel}" for own in self._status(online=True)]
        self._inbox: deque[Event] = deque(maxlen=BUFFER)
        self._outbox: asyncio.Queue[Envelope] = asyncio.Queue(BUFFER)
        self._stirred = asyncio.Event()
        self._replay_wanted = asyncio.Event()
        self._handshake = asyncio.Lock()  # aiomqtt does not clean up after a cancelled one
        self._leaving = False

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._stay_connected(), name="link")
        self._task.add_done_callback(self._on_end)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._leaving = True
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(GOODBYE), self._handshake:
                    if self.up.is_set():
                        self.send(self._status(online=False))  # a clean disconnect fires no will
                        await self._outbox.join()
        finally:
            while self._task.cancel():  # again, if the broker does not take our DISCONNECT
                await asyncio.wait([self._task], timeout=0.2)
            with suppress(asyncio.CancelledError, NoConnection):
                self._task.result()

    def send(self, envelopes: Iterable[Envelope]) -> None:
        """Publish these in order. While the link is down they are dropped."""
        for envelope in envelopes:
            if self.up.is_set() and not self._outbox.full():
                self._outbox.put_nowait(envelope)

    def replay(self) -> None:
        """Ask the broker for its stored messages again."""
        self._replay_wanted.set()

    async def receive(self, until: float = math.inf) -> list[Event]:
        """Wait for events until that monotonic time. Cancelling the wait loses none."""
        if not self._inbox and not self._task.done():
            self._stirred.clear()
            delay = min(until - time.monotonic(), 3600)
            timer = asyncio.get_running_loop().call_later(max(delay, 0), self._stirred.set)
            try:
                await self._stirred.wait()
            finally:
                timer.cancel()
        if self._task.done():
            self._task.result()
        events = list(self._inbox)
        self._inbox.clear()
        return events

    async def _stay_connected(self) -> NoReturn:
        backoff, reason = BACKOFF[0], None
        nodes = itertools.cycle(self._settings.broker.nodes)
        while True:
            node = next(nodes)
            try:
                await self._converse(node, after_trouble=reason is not None)
            except* (aiomqtt.MqttError, NoConnection, OSError) as errors:
                error = errors.exceptions[0]
            if why := refusal(node, error):
                raise NoConnection(why)
            was_up, was_quiet = self.up.is_set(), reason is None
            self.up.clear()
            if was_up:
                backoff, reason = BACKOFF[0], f"lost the broker at {node}"
            else:
                reason = f"cannot reach the broker at {node}: {cause(error)}"
            if was_up or was_quiet:
                log.warning("%s; retrying", reason)
            self._post(Connection(reason=reason))
            await asyncio.sleep(backoff * random.uniform(0.5, 1))
            backoff = min(2 * backoff, BACKOFF[1])

    async def _converse(self, node: Node, after_trouble: bool) -> None:
        """Serve one connection, until its loss raises."""
        socket_errors = SocketErrors()
        client = self._new_client(node, socket_errors)
        async with AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
            async with self._handshake:
                alarm = tasks.create_task(socket_errors.raise_first())
                await stack.enter_async_context(client)
                alarm.cancel()
                tasks.create_task(_raise_when_lost(client))
                await self._subscribe(client, node)
            if after_trouble:
                log.info("connected to the broker at %s", node)
            self._outbox = asyncio.Queue(BUFFER)
            self.up.set()
            self.send(self._status(online=True))
            self._post(Connection())
            for _ in range(IN_FLIGHT):
                tasks.create_task(self._publish(client))
            while True:
                self._replay_wanted.clear()
                await self._replay_wanted.wait()
                await self._subscribe(client, node)

    async def _subscribe(self, client: aiomqtt.Client, node: Node) -> None:
        """Subscribe, and wait until the broker has replayed what it stored."""
        qos = 1
        for each in self._filters:
            topic = f"{self._settings.prefix}/{each}"
            while (await client.subscribe(topic, qos))[0] not in (0, 1):
                if qos == 0:
                    raise NoConnection(f"the broker at {node} forbids subscribing to {topic}")
                qos = 0  # NATS refuses QoS 1 while a node is missing, and exactness never needed it
        # A broker answers in order, so the stored messages precede the reply to this.
        await client.unsubscribe(f"{self._settings.prefix}/{EVERY}/nothing")

    def _new_client(self, node: Node, logger: logging.Logger) -> aiomqtt.Client:
        arrive = self._arrive

        class Chute(asyncio.Queue[aiomqtt.Message]):
            """Hands messages straight over: `client.messages` would start a task for each."""

            def put_nowait(self, item: aiomqtt.Message) -> None:
                arrive(item)

        wills = [encode(self._settings.prefix, own) for own in self._status(online=False)]
        return aiomqtt.Client(
            node.host,
            node.port,
            identifier=f"rps-{self._title or 'viewer'}-{secrets.token_hex(5)}",
            username=node.username,
            password=node.password,
            tls_context=node.tls,
            transport="websockets" if node.scheme.startswith("ws") else "tcp",
            websocket_path=node.path,
            will=aiomqtt.Will(*wills[0], qos=1, retain=True) if wills else None,
            keepalive=KEEPALIVE,
            timeout=2 * KEEPALIVE,
            max_inflight_messages=0,  # IN_FLIGHT is the bound
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            queue_type=Chute,
            logger=logger,
        )

    async def _publish(self, client: aiomqtt.Client) -> NoReturn:
        # Order holds among these tasks, because `publish` queues its packet before it first waits.
        while True:
            envelope = await self._outbox.get()
            topic, payload = encode(self._settings.prefix, envelope)
            retain = envelope.channel in RETAINED or envelope.message is None
            await client.publish(topic, payload, qos=1, retain=retain, timeout=math.inf)
            self._outbox.task_done()

    def _arrive(self, raw: aiomqtt.Message) -> None:
        try:
            envelope = decode(self._settings.prefix, raw.topic.value, raw.payload, raw.retain)
        except ValueError as why:
            self._junk.note(raw.topic.value, str(why), time.monotonic())
            return
        if not (self._title and envelope.channel.startswith("status/")):
            self._post(envelope)
        elif [envelope] != (online := self._status(online=True)) and not self._leaving:
            self.send(online)  # a second copy left, or our previous connection's will fired late

    def _on_end(self, task: asyncio.Task[NoReturn]) -> None:
        if not task.cancelled() and task.exception():
            self._stirred.set()  # so that `receive` raises it

    def _post(self, event: Event) -> None:
        self._inbox.append(event)
        self._stirred.set()

    def _status(self, online: bool) -> list[Envelope]:
        """Our own status message, if we are a role that has one."""
        if self._title is None:
            return []
        status = Status(role=self._title, status="online" if online else "offline")
        return [Envelope(self._settings.name or EVERY, f"status/{self._title}", status)]


async def _raise_when_lost(client: aiomqtt.Client) -> None:
    await anext(client.messages)  # no message gets past the chute, so this can only raise
