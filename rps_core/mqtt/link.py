"""A role's link to the broker: it stays connected, carries out effects, and collects events.

Each connection subscribes, waits for the retained messages (see `subscriptions`), announces the
role as online, and then reports `Connection()`. Effects are dropped while the link is down: the
protocol repeats whatever matters. When the role is slow to take its events, the link stops reading
the socket, so it never drops a message that the broker delivered.

A role that `is_writer` alternates between two kinds of connection:

    ordinary  has a random client id and no will, subscribes to `state`, and reports `Watching()`
    fenced    has the client id that all writers of the name share, and reports `Connection()`

It gets the fenced one by returning `TakeOver()`, and can publish only there. Whenever that one
ends, the next is an ordinary one. `rps_simulator/lease.py` has the reasons.
"""

import asyncio
import hashlib
import itertools
import logging
import math
import random
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NoReturn, Self

from rps_core.errors import NoConnection, RpsError
from rps_core.mqtt.diagnosis import HungUp, cause, refusal, waiting_for
from rps_core.mqtt.save_barrier import SaveBarrier
from rps_core.mqtt.settings import Node, Settings
from rps_core.mqtt.subscriptions import (
    END_OF_REPLAY,
    QUIET_PERIOD,
    Output,
    Subscribe,
    Subscriptions,
    Unsubscribe,
)
from rps_core.protocol.messages import Status
from rps_core.protocol.role import Connection, Effect, Event, Invalid, Role, TakeOver, Watching
from rps_core.protocol.topics import EVERY, SAVING_PROBLEM, Envelope, decode, encode, filters_for
from rps_core.tasks import side_tasks

if TYPE_CHECKING:
    from rps_core.mqtt.client import Client

BACKOFF = (0.1, 2.0)  # the first and the longest wait between attempts to connect, in seconds
INBOX_LIMIT = 10_000  # events; at this many, the link stops reading until the role takes them
UNACKNOWLEDGED_LIMIT = 10_000  # publishes; beyond this many, new ones are dropped
FLUSH_PATIENCE = 2.0  # seconds without an acknowledgement before `flush` gives up
SAVE_TIMEOUT = 30.0  # seconds for the embedded broker to confirm a save
NEAR = 0.02  # seconds of round trip; see `_choose_qos`

log = logging.getLogger("rps")


def writer_id(prefix: str, name: str | None) -> str:
    """Return the client id of a name's fenced connection. Every broker accepts 23 characters."""
    return "rps-writer-" + hashlib.sha256(f"{prefix}/{name}".encode()).hexdigest()[:12]


class Link:
    """Use as `async with`. It reconnects for ever, unless the broker refuses it."""

    def __init__(self, role: Role, settings: Settings) -> None:
        self.up = asyncio.Event()
        self.ticked = asyncio.Event()  # whoever drives the role sets it after each tick
        self.unread: deque[Event] = deque()  # events that its driver has received and not used yet
        self._role, self._settings, self._title = role, settings, role.title
        self._filters = filters_for(settings.prefix, settings.name, role.channels)
        self._filters += [encode(settings.prefix, own)[0] for own in self._status(online=True)]
        self._marker = f"{settings.prefix}/{settings.name or EVERY}/{END_OF_REPLAY}"
        self._client: Client | None = None  # while connected, which begins before `up`
        self._subscriptions: Subscriptions  # of the current connection
        self._inbox: list[Event] = []
        self._inbox_has_room = asyncio.Event()
        self._inbox_has_room.set()
        self._woken = asyncio.Event()
        self._timers_changed = asyncio.Event()
        self.outage: str | None = None  # why the link is down, once a connection has failed
        self._closing = False
        self._is_watching = False  # whether the connection is a writer's ordinary one
        self._is_taking_over = False  # whether the writer has asked to leave that one
        self._has_announced = False  # whether the role has published its status on this connection
        self._was_forbidden = False  # whether the last fenced connection was refused a filter
        self._barrier = SaveBarrier()

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._stay_connected(), name="link")
        self._task.add_done_callback(lambda _: self.wake())  # so that `receive` raises its error
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing = True
        try:
            self._take_inbox()  # the last acknowledgements must be read
            if self.up.is_set():
                self.send(self._role.leave())
            if self._has_announced:  # a clean disconnect does not send the will
                self.send(self._status(online=False))
            await self.flush()
        finally:
            while self._task.cancel():  # a task group that is failing can swallow a cancellation
                await asyncio.wait([self._task], timeout=0.05)
            with suppress(asyncio.CancelledError, RpsError):
                self._task.result()

    @property
    def saving_problem(self) -> str | None:
        """Why the embedded broker cannot save its retained messages, if it cannot."""
        return self._barrier.problem

    @property
    def _is_online(self) -> bool:
        """Whether the role's retained status should say so."""
        return self._has_announced and not self._closing

    def send(self, effects: Iterable[Effect]) -> None:
        """Carry out these effects. While the link is down, they are dropped."""
        for effect in effects:
            if isinstance(effect, TakeOver):
                self._take_over()
            elif not (client := self._client) or not self.up.is_set():
                continue
            elif not isinstance(effect, Envelope):
                self._carry_out(self._subscriptions.request(effect, time.monotonic()))
            elif client.unacknowledged < UNACKNOWLEDGED_LIMIT:
                if not self._has_announced:
                    self._announce()
                client.publish_nowait(*encode(self._settings.prefix, effect), effect.retain)

    async def confirm_saved(self, what: str, timeout: float = SAVE_TIMEOUT) -> None:
        """Return once the embedded broker has saved all that this connection has seen or sent.

        Call it straight after the message that matters. On any other broker, and on one without a
        data folder, it returns at once. `what` says what was done, and begins any error's message.

        Raises:
            NotSaved: The broker cannot save.
            Unconfirmed: The connection ended first, or `timeout` seconds passed.
        """
        await self._barrier.wait(what, timeout)

    async def flush(self) -> bool:
        """Wait until the broker has acknowledged every publish. Return whether it did."""
        return self._client is not None and await self._client.flush(FLUSH_PATIENCE)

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
        return self._take_inbox()

    async def wait_until(self, condition: Callable[[], object], timeout: float = math.inf) -> bool:
        """Wait for a condition on the state of this link's role. Return False on a timeout."""
        with suppress(TimeoutError):
            async with asyncio.timeout(None if timeout == math.inf else timeout):
                while not condition():
                    self.ticked.clear()
                    await self.ticked.wait()
        return bool(condition())

    def wake(self) -> None:
        """End the wait in `receive`, so that the role gets a tick."""
        self._woken.set()

    async def _stay_connected(self) -> NoReturn:
        backoff = BACKOFF[0]
        nodes = itertools.cycle(self._settings.broker.nodes)
        while True:
            self._node = node = next(nodes)
            try:
                if self._role.is_writer:
                    await self._serve_connection(node, watching=True)
                await self._serve_connection(node, watching=False)
            except* (NoConnection, OSError) as errors:
                error = errors.exceptions[0]
            finally:
                was_up, was_accepted = self.up.is_set(), self._client is not None
                self._client = None
                self.up.clear()
                self._barrier.on_disconnected()
            if why := refusal(node, error):
                raise NoConnection(why)
            if was_up:
                backoff = BACKOFF[0]
            if was_up or (was_accepted and self._role.is_writer):  # as after a takeover
                reason, next_step = f"lost the broker at {node}", "retrying"
            else:
                if isinstance(error, HungUp) and self._title:
                    await self._raise_if_will_is_refused(node)
                reason = f"cannot reach the broker at {node}: {cause(error)}"
                next_step = waiting_for(node)
            if self.outage is None:
                log.warning("%s; %s", reason, next_step)
            self.outage = reason
            self._deliver(Connection(reason=reason))
            await asyncio.sleep(backoff * random.uniform(0.5, 1))
            backoff = min(2 * backoff, BACKOFF[1])
            await self._inbox_has_room.wait()

    async def _serve_connection(self, node: Node, watching: bool) -> None:
        """Connect, subscribe, and run the subscriptions' timers until the connection is lost.

        It returns only from a writer's ordinary connection, when the writer takes over.
        """
        prefix, name = self._settings.prefix, self._settings.name
        is_fenced = self._role.is_writer and not watching
        self._client, self._is_watching, self._is_taking_over = None, watching, False
        client = self._new_client(
            node, not watching, writer_id(prefix, name) if is_fenced else None
        )
        async with client, side_tasks() as start:
            start(client.raise_when_lost())
            self._client, round_trip = client, client.round_trip
            self._barrier.on_connected()
            # A look needs no quiet period, since the fenced connection that follows it has one.
            filters = filters_for(prefix, name, ["state"]) if watching else self._filters
            quiet_period = 0.0 if watching else QUIET_PERIOD + round_trip
            subscriptions = Subscriptions(prefix, filters, self._marker, quiet_period)
            self._subscriptions = subscriptions
            self._carry_out(subscriptions.open(self._choose_qos(round_trip), time.monotonic()))
            while not (watching and self._is_taking_over):
                await self._run_timers()
                if subscriptions.forbidden:
                    self._raise_forbidden(subscriptions.forbidden, is_fenced)

    async def _run_timers(self) -> None:
        """Wait until the subscriptions need a tick, and give it, or until their timers change."""
        await self._inbox_has_room.wait()
        deadline = self._subscriptions.wake_at
        try:
            async with asyncio.timeout(min(deadline - time.monotonic(), 3600)):
                await self._timers_changed.wait()
        except TimeoutError:
            # The socket has been read since `deadline`, but perhaps not up to now.
            if self._inbox_has_room.is_set():
                self._carry_out(self._subscriptions.tick(min(deadline, time.monotonic())))
        self._timers_changed.clear()

    def _raise_forbidden(self, topic: str, is_fenced: bool) -> NoReturn:
        """End the link, unless the refusal may be a takeover.

        RabbitMQ refuses the SUBSCRIBE of a connection that another has just displaced. An ACL
        refuses it every time, so a fenced connection believes only a second refusal in a row.
        """
        message = f"the broker at {self._node} forbids subscribing to {topic}"
        if is_fenced and not self._was_forbidden:
            self._was_forbidden = True
            raise ConnectionError(message)
        raise NoConnection(message)

    def _take_over(self) -> None:
        if self._client and self._is_watching:
            self._client.pause_reading()  # the writer must not take more of it for the new replay
            self._is_taking_over = True
            self._timers_changed.set()

    def _choose_qos(self, round_trip: float) -> int:
        """At QoS 1 a broker sends only about 20 messages per round trip, and exact totals do not
        need it. So it is chosen only near the broker, where `delivery` then measures that path."""
        return int(round_trip < NEAR) if self._role.qos is None else self._role.qos

    def _carry_out(self, outputs: Sequence[Output]) -> None:
        assert self._client is not None
        self._timers_changed.set()
        for output in outputs:
            match output:
                case Subscribe(topics, qos):
                    self._client.subscribe_nowait(topics, qos, partial(self._on_suback, output))
                case Unsubscribe(topics):
                    self._client.unsubscribe_nowait(topics)
                case Connection() if self._is_watching:
                    self._deliver(Watching())
                case Connection():
                    self._go_online()
                case _:
                    self._deliver(output)

    def _go_online(self) -> None:
        if self.outage:
            log.info("connected to the broker at %s", self._node)
        self.outage, self._was_forbidden, self._has_announced = None, False, False
        self.up.set()
        if not self._role.is_writer:  # a writer may yet find that the name is not its own
            self._announce()
        self._deliver(Connection())

    def _announce(self) -> None:
        self._has_announced = True
        self.send(self._status(self._is_online))

    def _on_suback(self, packet: Subscribe, codes: list[int]) -> None:
        self._carry_out(self._subscriptions.on_suback(packet, codes, time.monotonic()))

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        subscriptions = self._subscriptions
        if topic == SAVING_PROBLEM:
            self._barrier.on_problem(payload)
            return
        if topic == self._marker and self._client:
            self._barrier.on_marker(payload, self._client)
        elif not (retained and subscriptions.is_outdated(topic)):
            self._decode_and_deliver(topic, payload, retained)
        if outputs := subscriptions.on_message(topic, payload, retained, time.monotonic()):
            self._carry_out(outputs)

    def _decode_and_deliver(self, topic: str, payload: bytes, retained: bool) -> None:
        try:
            envelope = decode(self._settings.prefix, topic, payload, retained)
        except ValueError as why:
            self._role.junk.note(topic, str(why), time.monotonic())
            if not retained:
                self._deliver(Invalid(topic, str(why)))
            return
        if envelope.channel != f"status/{self._title}":
            self._deliver(envelope)
        elif getattr(envelope.message, "status", None) != "online" and self._is_online:
            self._announce()  # a second copy of the role has left, or an old will came late

    def _deliver(self, event: Event) -> None:
        if self._closing:
            return
        if not self._inbox:
            self.wake()
        self._inbox.append(event)
        if len(self._inbox) >= INBOX_LIMIT:
            self._inbox_has_room.clear()
            if self._client:
                self._client.pause_reading()

    def _take_inbox(self) -> list[Event]:
        events, self._inbox = self._inbox, []
        if not self._inbox_has_room.is_set():
            self._inbox_has_room.set()
            if self._client:
                self._subscriptions.restart_timers(time.monotonic())
                self._client.resume_reading()
        return events

    async def _raise_if_will_is_refused(self, node: Node) -> None:
        """A broker that hangs up may only be starting, unless it accepts us without our will."""
        with suppress(OSError):
            async with self._new_client(node, will=False):
                try:
                    async with self._new_client(node, will=True):
                        return
                except HungUp:
                    raise NoConnection(
                        f"the broker at {node} hangs up on a retained will at QoS 1, but accepts a "
                        "connection without one; its log may say why"
                    ) from None

    def _new_client(self, node: Node, will: bool, identifier: str | None = None) -> "Client":
        from rps_core.mqtt.client import Client  # only a command with a broker imports aiomqtt

        wills = [encode(self._settings.prefix, own) for own in self._status(online=False) if will]
        identifier = identifier or f"rps-{self._title or 'viewer'}-{secrets.token_hex(5)}"
        return Client(node, identifier, wills[0] if wills else None, self._on_message)

    def _status(self, online: bool) -> list[Envelope]:
        """Our own status message. A viewer has none."""
        if self._title is None:
            return []
        status = Status(role=self._title, status="online" if online else "offline")
        return [Envelope(self._settings.name or EVERY, f"status/{self._title}", status)]
