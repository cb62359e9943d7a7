"""The one MQTT link: it keeps itself connected, takes effects out and brings events in."""

import asyncio
import itertools
import logging
import math
import random
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NoReturn, Self

from rps_core.client import Client
from rps_core.diagnosis import HungUp, cause, refusal
from rps_core.errors import NoConnection, RpsError
from rps_core.junk import Junk
from rps_core.messages import RoleName, Status
from rps_core.role import Connection, Effect, Event, Fetch, Fetched, Listen
from rps_core.settings import Node, Settings
from rps_core.tasks import Waiters
from rps_core.topics import EVERY, Envelope, decode, encode

BACKOFF = (0.1, 2.0)  # the first and the longest wait between attempts to connect
BUFFER = 10_000  # messages each way; a full inbox drops its older half, a full outbox its newest
GOODBYE = 2.0  # seconds without an acknowledgement before closing gives up on the last messages
NEAR = 0.02  # seconds there and back

log = logging.getLogger("rps")


class Link:
    """Use as `async with`. It reconnects for ever, unless the broker refuses it."""

    def __init__(
        self, settings: Settings, channels: Sequence[str], junk: Junk, title: RoleName | None = None
    ) -> None:
        self.up = asyncio.Event()
        self.waiters = Waiters()  # whoever drives the role notifies them after each tick
        self._settings, self._junk, self._title = settings, junk, title
        self._filters = [self._topic(settings.name or "+", channel) for channel in channels]
        if settings.name and "status/+" in channels:
            self._filters.append(self._topic(EVERY, "status/+"))
        self._filters += [self._topic(own.name, own.channel) for own in self._status(online=True)]
        self._client: Client | None = None  # while it is up
        self._inbox: list[Event] = []
        self._requests: asyncio.Queue[Fetch | Listen] = asyncio.Queue()  # each asker waits its turn
        self._woken = asyncio.Event()
        self._leaving = False

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._stay_connected(), name="link")
        self._task.add_done_callback(lambda _: self.wake())  # so that `receive` raises its error
        return self

    async def __aexit__(self, *_: object) -> None:
        self._leaving = True
        try:
            self.send(self._status(online=False))  # a clean disconnect fires no will
            await self._flush()
        finally:
            while self._task.cancel():  # a task group that is failing just then swallows one
                await asyncio.wait([self._task], timeout=0.05)
            with suppress(asyncio.CancelledError, RpsError):
                self._task.result()

    def send(self, effects: Iterable[Effect]) -> None:
        """Carry these out. While the link is down they are dropped."""
        if client := self._client:
            for effect in effects:
                if not isinstance(effect, Envelope):
                    self._requests.put_nowait(effect)
                elif client.unacknowledged < BUFFER:
                    client.publish_nowait(*encode(self._settings.prefix, effect), effect.retain)

    async def receive(self, until: float = math.inf) -> list[Event]:
        """Wait for events until that monotonic time. Cancelling the wait loses none."""
        if not self._inbox and not self._task.done():
            delay = min(until - time.monotonic(), 3600)
            timer = asyncio.get_running_loop().call_later(max(delay, 0), self.wake)
            try:
                await self._woken.wait()
            finally:
                timer.cancel()
        self._woken.clear()
        if self._task.done():
            self._task.result()
        events, self._inbox = self._inbox, []
        return events

    async def wait_until(self, condition: Callable[[], object], timeout: float = math.inf) -> bool:
        """Wait for a condition on the state of this link's role. Return False on a timeout."""
        return await self.waiters.wait_until(condition, timeout)

    def wake(self) -> None:
        """End the wait in `receive`, as when the role has been given something new to do."""
        self._woken.set()

    async def _stay_connected(self) -> NoReturn:
        backoff, reason = BACKOFF[0], None
        nodes = itertools.cycle(self._settings.broker.nodes)
        while True:
            node, was_quiet = next(nodes), reason is None
            try:
                await self._converse(node, after_trouble=not was_quiet)
            except* (NoConnection, OSError) as errors:
                error = errors.exceptions[0]
            finally:
                was_up, self._client = self.up.is_set(), None
                self.up.clear()
            if why := refusal(node, error):
                raise NoConnection(why)
            if was_up:
                backoff, reason = BACKOFF[0], f"lost the broker at {node}"
            else:
                if isinstance(error, HungUp) and self._title:
                    await self._check_will(node)
                reason = f"cannot reach the broker at {node}: {cause(error)}"
            if was_up or was_quiet:
                log.warning("%s; retrying", reason)
            self._post(Connection(reason=reason))
            await asyncio.sleep(backoff * random.uniform(0.5, 1))
            backoff = min(2 * backoff, BACKOFF[1])

    async def _converse(self, node: Node, after_trouble: bool) -> None:
        """Serve one connection, until its loss raises."""
        async with self._new_client(node) as client, asyncio.TaskGroup() as tasks:
            tasks.create_task(client.raise_when_lost())
            await self._subscribe(client, node)
            if after_trouble:
                log.info("connected to the broker at %s", node)
            self._client, self._requests = client, asyncio.Queue()
            self.up.set()
            self.send(self._status(online=True))
            self._post(Connection())
            while True:
                match await self._requests.get():
                    case Fetch(name, channels) as fetch:
                        topics = [self._topic(name, channel) for channel in channels]
                        await client.subscribe_all(topics)
                        await self._await_replay(client, topics)
                        self._post(Fetched(fetch))
                    case Listen(name, channel, on):
                        await (client.subscribe_all if on else client.unsubscribe_all)(
                            [self._topic(name, channel)]
                        )

    async def _subscribe(self, client: Client, node: Node) -> None:
        """At QoS 1 a broker sends about 20 messages a round trip, and exactness never needed it.

        Only a scorer near its broker asks for it, so that `delivery` tells of that path too.
        """
        wants_qos_1 = self._title in ("move", "outcome") and (client.round_trip or 0) < NEAR
        refused = await client.subscribe_all(self._filters, qos=1) if wants_qos_1 else self._filters
        if refused and (refused := await client.subscribe_all(refused)):
            raise NoConnection(f"the broker at {node} forbids subscribing to {refused[0]}")
        await self._await_replay(client, [])

    async def _await_replay(self, client: Client, passing: list[str]) -> None:
        """A broker answers in order, so what it had stored precedes its reply to an UNSUBSCRIBE."""
        leaving = [topic for topic in passing if topic not in self._filters]
        await client.unsubscribe_all(leaving or [self._topic(EVERY, "nothing")])

    async def _check_will(self, node: Node) -> None:
        """A broker that hangs up may only be starting, unless it takes us without our will."""
        with suppress(OSError):
            async with self._new_client(node, will=False):
                try:
                    async with self._new_client(node):
                        return
                except HungUp:
                    raise NoConnection(
                        f"the broker at {node} hangs up on a retained will at QoS 1; it must allow "
                        "both (on Mosquitto: retain_available true, and max_qos 1 or 2)"
                    ) from None

    async def _flush(self) -> None:
        """Wait for the last messages, for as long as the broker keeps taking them."""
        if self._client:
            await self._client.flush(GOODBYE)

    def _new_client(self, node: Node, will: bool = True) -> Client:
        wills = [encode(self._settings.prefix, own) for own in self._status(online=False) if will]
        identifier = f"rps-{self._title or 'viewer'}-{secrets.token_hex(5)}"
        return Client(node, identifier, wills[0] if wills else None, self._arrive)

    def _arrive(self, topic: str, payload: bytes, stored: bool) -> None:
        try:
            envelope = decode(self._settings.prefix, topic, payload, stored)
        except ValueError as why:
            self._junk.note(topic, str(why), time.monotonic())
            return
        if not (self._title and envelope.channel.startswith("status/")):
            self._post(envelope)
        elif [envelope] != (online := self._status(online=True)) and not self._leaving:
            self.send(online)  # a second copy left, or our previous connection's will fired late

    def _post(self, event: Event) -> None:
        if len(self._inbox) >= BUFFER:  # news of the link itself stays, as roles wait for it
            older = reversed(self._inbox[: BUFFER // 2])
            news = dict.fromkeys(each for each in older if not isinstance(each, Envelope))
            self._inbox[: BUFFER // 2] = reversed(news)
        self._inbox.append(event)
        self.wake()

    def _topic(self, name: str, channel: str) -> str:
        return f"{self._settings.prefix}/{name}/{channel}"

    def _status(self, online: bool) -> list[Envelope]:
        """Our own status message, if we are a role that has one."""
        if self._title is None:
            return []
        status = Status(role=self._title, status="online" if online else "offline")
        return [Envelope(self._settings.name or EVERY, f"status/{self._title}", status)]
