"""An in-memory broker and clock, on which the real roles exchange really encoded messages."""

import heapq
import itertools
import math

from rps_core.messages import Status
from rps_core.role import Connection, Fetch, Fetched, Listen
from rps_core.topics import EVERY, Envelope, decode, encode

LATENCY = 0.001


def name_of(role):
    return getattr(role, "_name", None)


class Network:
    def __init__(self):
        self.now = 0.0
        self.retained = {}
        self.published = []  # every envelope that a role returned
        self.fetches = []  # (role, fetch)
        self.connected = {}  # each role's further subscriptions, in a set that is new each time
        self.frozen = {}  # each role's events that wait for it to thaw
        # Returns the (delay, payload) copies of a message that reach a role, or the broker (None).
        self.carry = lambda envelope, payload, to: [(LATENCY, payload)]
        self._alarms = {}  # of the running roles
        self._agenda = []
        self._order = itertools.count()

    def after(self, delay, action, *arguments):
        heapq.heappush(self._agenda, (self.now + delay, next(self._order), action, arguments))

    def run(self, seconds, until=lambda: False):
        """Let that much time pass, or less; returns whether `until` came true."""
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
        if role in self.frozen:
            for event in self.frozen.pop(role):
                self._feed(role, event)
            self._tick(role)

    def connect(self, role):
        if role not in self._alarms or role in self.connected:
            return
        for topic, payload in list(self.retained.items()):
            if self._subscribes(role, topic):
                self._arrive(role, topic, payload, stored=True)
        self.connected[role] = set()
        self._tell_status(role, "online")
        self._feed(role, Connection())

    def cut(self, role):
        if self._disconnect(role):
            self._feed(role, Connection(reason="lost the broker"))

    def publish(self, envelope):
        self.published.append(envelope)
        topic, payload = encode("rps", envelope)
        for delay, copy in self.carry(envelope, payload.encode(), None):
            self.after(delay, self._route, envelope, topic, copy)

    def messages(self, channel):
        return [each.message for each in self.published if each.channel == channel]

    def stored(self, channel, name="default"):
        topic = f"rps/{name}/{channel}"
        return decode("rps", topic, self.retained.get(topic, b""), True).message

    def stored_log(self, name="default"):
        """The codes on all the pages that the broker holds, and the runs that they are of."""
        start = f"rps/{name}/log/"
        numbers = sorted(int(each[len(start) :]) for each in self.retained if start in each)
        pages = [self.stored(f"log/{number}", name) for number in numbers]
        return "".join(page.codes for page in pages).encode(), {page.run for page in pages}

    def _disconnect(self, role):
        was_connected = self.connected.pop(role, None) is not None
        if was_connected:
            self._tell_status(role, "offline")  # its last will
        return was_connected

    def _tell_status(self, role, status):
        if role.title:
            message = Status(role=role.title, status=status)
            envelope = Envelope(name_of(role) or EVERY, f"status/{role.title}", message)
            topic, payload = encode("rps", envelope)
            self._route(envelope, topic, payload.encode())

    def _subscribes(self, role, topic):
        _, name, channel = topic.split("/", 2)
        if channel.startswith("status/"):
            return "status/+" in role.channels and name in (name_of(role) or name, EVERY)
        asked = (name, channel) in self.connected.get(role, ())
        return asked or (channel in role.channels and name_of(role) in (None, name))

    def _route(self, envelope, topic, payload):
        if envelope.retain:
            self.retained[topic] = payload
            if not payload:
                del self.retained[topic]
        for role in self.connected:
            if self._subscribes(role, topic):
                self._dispatch(role, envelope, topic, payload, stored=False)

    def _replay(self, role, connection, fetch):
        if self.connected.get(role) is connection:
            for channel in fetch.channels:
                if payload := self.retained.get(topic := f"rps/{fetch.name}/{channel}"):
                    self._dispatch(role, Envelope(fetch.name, channel, None), topic, payload, True)
            self.after(LATENCY, self._over, role, connection, self._feed, Fetched(fetch))

    def _dispatch(self, role, envelope, topic, payload, stored):
        for delay, copy in self.carry(envelope, payload, role):
            self.after(
                delay, self._over, role, self.connected[role], self._arrive, topic, copy, stored
            )

    def _over(self, role, connection, action, *arguments):
        if self.connected.get(role) is connection:
            action(role, *arguments)

    def _arrive(self, role, topic, payload, stored):
        try:
            envelope = decode("rps", topic, payload, stored)
        except ValueError as why:
            role.junk.note(topic, str(why), self.now)
        else:
            self._feed(role, envelope)

    def _feed(self, role, event):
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

    def _send(self, role, effects):
        if (connection := self.connected.get(role)) is None:
            return
        for effect in effects:
            match effect:
                case Fetch():
                    self.fetches.append((role, effect))
                    self.after(LATENCY, self._replay, role, connection, effect)
                case Listen(name, channel, on):
                    (connection.add if on else connection.discard)((name, channel))
                case _:
                    self.publish(effect)
