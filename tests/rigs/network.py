"""An in-memory broker and clock, on which the real roles exchange really encoded messages.

Each connection runs the real `Subscriptions`. The broker never answers an UNSUBSCRIBE, and fails
the test on a packet with more than 8 filters. As a real one does, it closes a writer's fenced
connection when another opens under that name, and then drops whatever that one had still on its
way. It fails the test if a producer's message lands while it holds the state of a newer producer.
"""

import functools
import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

from paho.mqtt.client import topic_matches_sub

from rps_core.mqtt.subscriptions import QUIET_PERIOD, Subscribe, Subscriptions, Unsubscribe
from rps_core.protocol.messages import State, Status
from rps_core.protocol.role import Connection, Fetch, Invalid, TakeOver, Watching
from rps_core.protocol.topics import EVERY, Envelope, decode, encode, filters_for

LATENCY = 0.001  # seconds, each way
RECONNECT_AFTER = 0.075  # seconds after a takeover, as the link's first backoff
MARKER = "rps/@all/end-of-replay"

matches = functools.cache(topic_matches_sub)


@dataclass(frozen=True)
class Replay:
    """How the broker replays retained messages. By default, as the embedded one does."""

    sends_marker: bool = True
    delay: Callable[[], float] = lambda: 0.0  # of each message, after the SUBACK
    cancelled_by_unsubscribe: bool = False
    drops_suback: Callable[[], bool] = lambda: False


def name_of(role):
    return getattr(role, "name", None)


class Client:
    """One connection of a role."""

    def __init__(self, role, is_fenced=False):
        self.role, self.up, self.alarm = role, False, math.inf
        self.is_fenced, self.is_watching = is_fenced, role.is_writer and not is_fenced
        channels = ["state"] if self.is_watching else role.channels
        quiet_period = 0 if self.is_watching else QUIET_PERIOD + 2 * LATENCY
        self.own_filters = filters_for("rps", name_of(role), channels)
        self.subscriptions = Subscriptions("rps", self.own_filters, MARKER, quiet_period)
        self.topics, self.wildcards = set(), set()  # as the broker has them

    def is_subscribed(self, topic):
        return topic in self.topics or any(matches(each, topic) for each in self.wildcards)


class Network:
    def __init__(self, replay=None):
        self.now = 0.0
        self.replay = replay or Replay()
        self.retained = {}
        self.published = []  # every envelope that a role returned
        self.landed = []  # (time, role, envelope) for each that reached the broker
        self.broker_is_up = True
        self.fetches = []  # (role, fetch)
        self.connected = {}  # each role's Client
        self.frozen = {}  # each frozen role's waiting events
        # Returns the (delay, payload) copies of a message that reach a role, or the broker (None).
        self.carry = lambda envelope, payload, to: [(LATENCY, payload)]
        self._fenced = {}  # by name: the connection that has the writers' client id
        self._ranks = {}  # by producer id: the order in which their first states landed
        self._stalls = {}  # by link: the calls that it holds back
        self._alarms = {}  # when each running role needs a tick
        self._agenda = []
        self._order = itertools.count()
        self._decode = functools.lru_cache(16)(decode)  # several roles get each message

    def after(self, delay, action, *arguments):
        heapq.heappush(self._agenda, (self.now + delay, next(self._order), action, arguments))

    def run(self, seconds, until=lambda: False):
        """Let that much time pass, or less if `until` becomes true. Return whether it did."""
        end = self.now + seconds
        while self._agenda and self._agenda[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(self._agenda)
            action(*arguments)
            if until():
                return True
        self.now = end
        return until()

    def start(self, role, connect=True):
        self._alarms[role] = math.inf
        self._tick(role)
        if connect:
            self.connect(role)
        return role

    def is_running(self, role):
        return role in self._alarms and not role.done

    def kill(self, role):
        self._alarms.pop(role, None)
        self.frozen.pop(role, None)
        self._disconnect(role)

    def freeze(self, role):
        self.frozen.setdefault(role, [])

    def thaw(self, role):
        """As the real driver does, it gives the role all that has waited before the next tick."""
        if (events := self.frozen.get(role)) is not None:
            while events:
                self._send(role, role.receive(events.pop(0), self.now))
            del self.frozen[role]
            self._tick(role)

    def stall(self, link):
        """Hold back a link's traffic in both directions, and its new connections."""
        self._stalls.setdefault(link, [])

    def release(self, link):
        """What was sent arrives now, even if its sender has gone, and ahead of any new answer."""
        held = self._stalls.pop(link, ())
        readers = dict.fromkeys(call[1] for call in held if call[0] == self._feed)
        readers = [role for role in readers if role not in self.frozen]
        for role in readers:
            self.freeze(role)
        for action, *arguments in held:
            if action in (self.publish, self._feed):
                action(*arguments)
        for role in readers:
            self.thaw(role)
        for action, *arguments in held:
            if action not in (self.publish, self._feed):
                action(*arguments)

    def link_of(self, role):
        return role

    def stop_broker(self, retained):
        """It will start again with these retained messages."""
        self.broker_is_up, self._fenced = False, {}
        for role in list(self.connected):
            self.cut(role)
        self.retained = dict(retained)

    def start_broker(self, delay=lambda: 0.0):
        self.broker_is_up = True
        for role in self._alarms:
            self.after(delay(), self.connect, role)

    def connect(self, role):
        """On a broker that sends the marker, the role is up by the time this returns."""
        if self.broker_is_up and role in self._alarms and role not in self.connected:
            self._hold(role, self.connect, role) or self._open(Client(role))

    def cut(self, role):
        if self._disconnect(role):
            self._feed(role, Connection(reason="lost the broker"))

    def publish(self, envelope, sender=None):
        """`sender` is the connection, unless the message is from outside."""
        self.published.append(envelope)
        topic, payload = encode("rps", envelope)
        for delay, copy in self.carry(envelope, payload.encode(), None):
            self.after(delay, self._land, sender, envelope, topic, copy)

    def messages(self, channel):
        return [each.message for each in self.published if each.channel == channel]

    def stored(self, channel, name="default"):
        topic = f"rps/{name}/{channel}"
        return decode("rps", topic, self.retained.get(topic, b""), True).message

    def stored_log(self, name="default"):
        """The codes on all the pages that the broker holds, and the runs that they belong to."""
        start = f"rps/{name}/log/"
        numbers = sorted(int(each[len(start) :]) for each in self.retained if start in each)
        pages = [self.stored(f"log/{number}", name) for number in numbers]
        return "".join(page.codes for page in pages).encode(), {page.run for page in pages}

    def extra_subscriptions(self, role):
        client = self.connected[role]
        return client.topics - {*client.own_filters, f"{MARKER}/trailer"}

    # The broker.

    def _open(self, client):
        self.connected[client.role] = client
        self._carry_out(client, client.subscriptions.open(client.role.qos or 0, self.now))

    def _take_over(self, ordinary):
        role = ordinary.role
        if self.connected.get(role) is ordinary and ordinary.is_watching:
            old, new = self._fenced.get(role.name), Client(role, is_fenced=True)
            self._fenced[role.name] = new
            if old and self.connected.get(old.role) is old:
                self.cut(old.role)
                self.after(RECONNECT_AFTER, self.connect, old.role)
            self._open(new)

    def is_displaced(self, client):
        return client.is_fenced and self._fenced.get(client.role.name) is not client

    def _land(self, sender, envelope, topic, payload):
        if not self.broker_is_up or (sender and self.is_displaced(sender)):
            return
        if sender:
            self.before_landing(sender.role, envelope)
        self.landed.append((self.now, sender and sender.role, envelope))
        self._route(envelope, topic, payload)

    def before_landing(self, role, envelope):
        """Check a message against what the broker holds, just before the broker takes it."""
        if (producer := getattr(role, "id", None)) is None:
            return
        try:
            held = self._decode_retained(self.retained.get(f"rps/{envelope.name}/state"))
        except ValueError:
            held = None  # it was damaged on its way, so the broker has nobody's state
        if held and held.producer in self._ranks and producer in self._ranks:
            is_in_order = self._ranks[held.producer] <= self._ranks[producer]
            assert is_in_order, f"{envelope.channel} of {producer} landed after a newer producer's"
        if isinstance(envelope.message, State):
            self._ranks.setdefault(producer, len(self._ranks))

    @staticmethod
    @functools.lru_cache(16)
    def _decode_retained(payload):
        return decode("rps", "rps/any/state", payload or b"", True).message

    def _route(self, envelope, topic, payload):
        if envelope.retain:
            self.retained[topic] = payload
            if not payload:
                del self.retained[topic]
        for client in self.connected.values():
            if client.is_subscribed(topic):
                for delay, copy in self.carry(envelope, payload, client.role):
                    self._later(delay, client, self._on_message, topic, copy, False)

    def _subscribe(self, client, packet):
        if packet.topics == (MARKER,):
            if self.replay.sends_marker:
                self._transmit(client, self._on_message, MARKER, b"", True)
            return
        if not self.replay.drops_suback():
            self._transmit(client, self._on_suback, packet)
        for each in packet.topics:
            (client.wildcards if "+" in each else client.topics).add(each)
            found = [t for t in self.retained if matches(each, t)] if "+" in each else [each]
            for topic in found:
                if payload := self.retained.get(topic):
                    self._replay(client, topic, payload)

    def _replay(self, client, topic, payload):
        """The replay at connection is never lost. That of a fetch is carried like any message."""
        copies = [(0.0 if self.replay.sends_marker else LATENCY, payload)]
        if client.up:
            _, name, channel = topic.split("/", 2)
            copies = self.carry(Envelope(name, channel, None), payload, client.role)
        for delay, copy in copies:
            self._later(delay + self.replay.delay(), client, self._on_replayed, topic, copy)

    def _on_replayed(self, client, topic, payload):
        if client.is_subscribed(topic) or not self.replay.cancelled_by_unsubscribe:
            self._on_message(client, topic, payload, True)

    def _unsubscribe(self, client, packet):
        client.topics -= set(packet.topics)

    def _disconnect(self, role):
        client = self.connected.pop(role, None)
        if client and not client.is_watching and self.broker_is_up:
            self._publish_status(role, "offline")  # its last will
        return client is not None

    # The wire.

    def _transmit(self, client, action, *arguments):
        instant = self.replay.sends_marker and not client.up
        self._later(0.0 if instant else LATENCY, client, action, *arguments)

    def _later(self, delay, client, action, *arguments):
        if delay:
            self.after(delay, self._later, 0.0, client, action, *arguments)
        elif self.connected.get(client.role) is client:
            action(client, *arguments)

    # The link.

    def _carry_out(self, client, outputs):
        for output in outputs:
            if isinstance(output, Subscribe | Unsubscribe):
                assert len(output.topics) <= 8
                handle = self._subscribe if isinstance(output, Subscribe) else self._unsubscribe
                self._transmit(client, handle, output)
                continue
            if isinstance(output, Connection) and client.is_watching:
                output = Watching()
            elif isinstance(output, Connection):
                client.up = True
                self._publish_status(client.role, "online")
            self._feed(client.role, output)
        if (wake_at := client.subscriptions.wake_at) < client.alarm:
            client.alarm = wake_at
            self._later(max(wake_at - self.now, 1e-6), client, self._on_alarm, wake_at)

    def _on_alarm(self, client, alarm):
        if client.alarm == alarm:
            client.alarm = math.inf
            self._carry_out(client, client.subscriptions.tick(self.now))

    def _on_suback(self, client, packet):
        codes = [packet.qos] * len(packet.topics)
        self._carry_out(client, client.subscriptions.on_suback(packet, codes, self.now))

    def _on_message(self, client, topic, payload, retained):
        role, subscriptions = client.role, client.subscriptions
        is_wanted = topic != MARKER and not (retained and subscriptions.is_outdated(topic))
        outputs = subscriptions.on_message(topic, payload, retained, self.now)
        if is_wanted:
            try:
                event = self._decode("rps", topic, payload, retained)
            except ValueError as why:
                role.junk.note(topic, str(why), self.now)
                event = None if retained else Invalid(topic, str(why))
            if event:
                self._feed(role, event)
        if outputs:
            self._carry_out(client, outputs)

    def _publish_status(self, role, status):
        if role.title:
            message = Status(role=role.title, status=status)
            envelope = Envelope(name_of(role) or EVERY, f"status/{role.title}", message)
            topic, payload = encode("rps", envelope)
            self._route(envelope, topic, payload.encode())

    def _send(self, role, effects):
        for effect in effects if (client := self.connected.get(role)) else ():
            if isinstance(effect, TakeOver):
                if client.is_watching:
                    client.topics.clear()  # the link reads no more of this connection
                self._hold(role, self._take_over, client) or self._take_over(client)
            elif client.up:
                call = (
                    (self.publish, effect, client)
                    if isinstance(effect, Envelope)
                    else (self._request, client, effect)
                )
                self._hold(role, *call) or call[0](*call[1:])

    def _request(self, client, effect):
        if isinstance(effect, Fetch):
            self.fetches.append((client.role, effect))
        if self.connected.get(client.role) is client:
            self._carry_out(client, client.subscriptions.request(effect, self.now))

    def _hold(self, role, *call):
        """Keep the call for later if the role's link is stalled, and return whether it is."""
        if (held := self._stalls.get(self.link_of(role))) is not None:
            held.append(call)
        return held is not None

    # The driver.

    def _feed(self, role, event):
        if self._hold(role, self._feed, role, event):
            return
        if role in self.frozen:
            self.frozen[role].append(event)
        else:
            self._send(role, role.receive(event, self.now))
            self._tick(role)

    def _tick(self, role):
        if role in self.frozen or role not in self._alarms:
            return
        self._send(role, role.tick(self.now))
        if not role.done and role.wake_at < self._alarms[role]:
            self._alarms[role] = role.wake_at
            self.after(max(role.wake_at - self.now, 1e-6), self._wake, role, role.wake_at)

    def _wake(self, role, alarm):
        if self._alarms.get(role) == alarm:
            self._alarms[role] = math.inf
            self._tick(role)
