"""One connection of a role, from its CONNECT until it is lost. A `Link` opens one after another.

A session subscribes, waits for the retained messages (see `subscriptions.py`), announces the role
as online, and then reports `Connection()`. From then on it carries out the role's effects.

A role that `is_writer` alternates between two special kinds, for the reasons in
`rps_simulator/lease.py`:

    kind      client id                     will  subscribes to  reports       publishes
    plain     random                        yes   its channels   `Connection`  yes
    watching  random                        no    `state`        `Watching`    no
    fenced    the same for all of the name  yes   its channels   `Connection`  yes
"""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

from rps_core.errors import NoConnection
from rps_core.mqtt.inbox import LONGEST_WAIT, Inbox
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
from rps_core.protocol.role import Connection, Effect, Invalid, Role, TakeOver, Watching
from rps_core.protocol.topics import EVERY, SAVING_PROBLEM, Envelope, decode, encode, filters_for
from rps_core.tasks import side_tasks

if TYPE_CHECKING:
    from rps_core.mqtt.client import Client

UNACKNOWLEDGED_LIMIT = 10_000  # publishes; beyond this many, new ones are dropped
NEAR = 0.02  # seconds of round trip; see `_choose_qos`

Kind = Literal["plain", "watching", "fenced"]


class Forbidden(NoConnection):
    """The broker has refused one of the role's subscriptions."""


def writer_id(prefix: str, name: str | None) -> str:
    """Return the client id of a name's fenced connection. Every broker accepts 23 characters."""
    return "rps-writer-" + hashlib.sha256(f"{prefix}/{name}".encode()).hexdigest()[:12]


class Session:
    """Await `run` once. It puts the role's events in the inbox, and `send` takes its effects."""

    def __init__(
        self,
        role: Role,
        settings: Settings,
        node: Node,
        kind: Kind,
        inbox: Inbox,
        on_up: Callable[[], None],
    ) -> None:
        """`on_up` is called when it can publish, just before it reports `Connection()`."""
        self.kind = kind
        self.client: Client | None = None  # once the broker has accepted the connection
        self.is_up = False
        self.barrier = SaveBarrier()
        self._role, self._prefix, self._name = role, settings.prefix, settings.name
        self._node, self._inbox, self._on_up = node, inbox, on_up
        self._marker = f"{settings.prefix}/{settings.name or EVERY}/{END_OF_REPLAY}"
        self._status_channel = f"status/{role.title}"
        self._subscriptions: Subscriptions  # once it is connected
        self._timers_changed = asyncio.Event()
        self._is_taking_over = False  # whether a writer has asked to leave this connection
        self._is_online = False  # whether it has published that status, and not withdrawn it

    async def run(self) -> None:
        """Connect, subscribe, and serve the role until the connection is lost, which raises.

        Only a watching session returns: when its role has asked for the fenced one.
        """
        client = self.new_client(with_will=self.kind != "watching", is_fenced=self.kind == "fenced")
        try:
            async with client, side_tasks() as start:
                start(client.raise_when_lost())
                self.client = client
                self._subscribe(client.round_trip)
                while not self._is_taking_over:
                    await self._run_timers()
                    if topic := self._subscriptions.forbidden:
                        raise Forbidden(
                            f"the broker at {self._node} forbids subscribing to {topic}"
                        )
        finally:
            self.barrier.on_disconnected()

    def new_client(self, with_will: bool, is_fenced: bool = False) -> "Client":
        from rps_core.mqtt.client import Client  # only a command with a broker imports aiomqtt

        status = self._status("offline") if with_will else None
        will = encode(self._prefix, status) if status else None
        identifier = f"rps-{self._role.title or 'viewer'}-{secrets.token_hex(5)}"
        if is_fenced:
            identifier = writer_id(self._prefix, self._name)
        return Client(self._node, identifier, will, self._on_message)

    def send(self, effects: Iterable[Effect]) -> None:
        """Carry out these effects. Until the session is up, it drops all but `TakeOver`."""
        if (client := self.client) is None:
            return
        for effect in effects:
            if isinstance(effect, TakeOver):
                self._take_over(client)
            elif not self.is_up:
                continue
            elif not isinstance(effect, Envelope):
                self._carry_out(self._subscriptions.request(effect, time.monotonic()))
            elif client.unacknowledged < UNACKNOWLEDGED_LIMIT:
                if not self._is_online:  # a writer's first message
                    self._publish_status("online")
                client.publish_nowait(*encode(self._prefix, effect), effect.retain)

    def say_goodbye(self) -> None:
        """Publish the role as offline, since a clean disconnect does not send the will."""
        if self._is_online:
            self._publish_status("offline")

    def pause_reading(self) -> None:
        if self.client:
            self.client.pause_reading()

    def resume_reading(self) -> None:
        if self.client:
            self._subscriptions.restart_timers(time.monotonic())
            self.client.resume_reading()

    def _subscribe(self, round_trip: float) -> None:
        if self.kind == "watching":
            # It needs no quiet period, since the fenced session that follows it has one.
            filters, quiet_period = filters_for(self._prefix, self._name, ["state"]), 0.0
        else:
            filters = filters_for(self._prefix, self._name, self._role.channels)
            if status := self._status("online"):  # to repair it, if someone changes it
                filters.append(encode(self._prefix, status)[0])
            quiet_period = QUIET_PERIOD + round_trip
        self._subscriptions = Subscriptions(self._prefix, filters, self._marker, quiet_period)
        self._carry_out(self._subscriptions.open(self._choose_qos(round_trip), time.monotonic()))

    def _choose_qos(self, round_trip: float) -> int:
        """Return the QoS at which to subscribe: the role's own choice, or else 1 near the broker.

        At QoS 1 a broker sends only about 20 messages per round trip, and exact totals do not need
        it. Near the broker that costs little, and `delivery` then measures the path at QoS 1.
        """
        return int(round_trip < NEAR) if self._role.qos is None else self._role.qos

    async def _run_timers(self) -> None:
        """Wait until the subscriptions need a tick, and give it, or until their timers change."""
        await self._inbox.has_room.wait()
        deadline = self._subscriptions.wake_at
        try:
            async with asyncio.timeout(min(deadline - time.monotonic(), LONGEST_WAIT)):
                await self._timers_changed.wait()
        except TimeoutError:
            # The socket has been read since `deadline`, but perhaps not up to now.
            if self._inbox.has_room.is_set():
                self._carry_out(self._subscriptions.tick(min(deadline, time.monotonic())))
        self._timers_changed.clear()

    def _take_over(self, client: "Client") -> None:
        if self.kind == "watching":
            client.pause_reading()  # the role must not take more of it for the fenced replay
            self._is_taking_over = True
            self._timers_changed.set()

    def _carry_out(self, outputs: Sequence[Output]) -> None:
        """Send the packets that the subscriptions have returned, and deliver their events."""
        assert self.client is not None
        self._timers_changed.set()
        for output in outputs:
            match output:
                case Subscribe(topics, qos):
                    self.client.subscribe_nowait(topics, qos, partial(self._on_suback, output))
                case Unsubscribe(topics):
                    self.client.unsubscribe_nowait(topics)
                case Connection() if self.kind == "watching":
                    self._inbox.put(Watching())
                case Connection():
                    self._go_up()
                case _:
                    self._inbox.put(output)

    def _go_up(self) -> None:
        self.is_up = True
        self._on_up()
        # A writer may yet find that the name is not its own, so it waits for its first message.
        if self.kind == "plain" and not self._inbox.is_closed:
            self._publish_status("online")
        self._inbox.put(Connection())

    def _on_suback(self, packet: Subscribe, codes: list[int]) -> None:
        self._carry_out(self._subscriptions.on_suback(packet, codes, time.monotonic()))

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        subscriptions = self._subscriptions
        if topic == SAVING_PROBLEM:
            self.barrier.on_problem(payload)
            return
        if topic == self._marker and self.client:
            self.barrier.on_marker(payload, self.client)
        elif not (retained and subscriptions.is_outdated(topic)):
            self._decode_and_deliver(topic, payload, retained)
        if outputs := subscriptions.on_message(topic, payload, retained, time.monotonic()):
            self._carry_out(outputs)

    def _decode_and_deliver(self, topic: str, payload: bytes, retained: bool) -> None:
        try:
            envelope = decode(self._prefix, topic, payload, retained)
        except ValueError as why:
            self._role.junk.note(topic, str(why), time.monotonic())
            if not retained:
                self._inbox.put(Invalid(topic, str(why)))
            return
        if envelope.channel != self._status_channel:
            self._inbox.put(envelope)
        elif self._is_online and getattr(envelope.message, "status", None) != "online":
            self._publish_status("online")  # a second copy has left, or an old will came late

    def _publish_status(self, status: Literal["online", "offline"]) -> None:
        self._is_online = status == "online"
        if self.client and (envelope := self._status(status)):
            self.client.publish_nowait(*encode(self._prefix, envelope), envelope.retain)

    def _status(self, status: Literal["online", "offline"]) -> Envelope | None:
        """Return the role's status message. A viewer has none."""
        if (title := self._role.title) is None:
            return None
        return Envelope(
            self._name or EVERY, self._status_channel, Status(role=title, status=status)
        )
