"""An in-memory broker and clock, on which the real roles exchange really encoded messages."""

import heapq
import itertools
import math

from rps_core.role import Connection
from rps_core.topics import RETAINED, decode, encode


def subscribes(role, topic):
    _, name, channel = topic.split("/", 2)
    return channel in role.channels and getattr(role, "_name", name) == name


class Network:
    def __init__(self):
        self.now = 0.0
        self.retained = {}
        self.published = []  # every envelope that a role returned
        self.connected = []
        # Returns the (delay, payload) copies of a message that reach a role, or the broker (None).
        self.carry = lambda envelope, payload, to: [(0.001, payload)]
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

    def kill(self, role):
        self._alarms.pop(role, None)
        if role in self.connected:
            self.connected.remove(role)

    def connect(self, role):
        if role not in self._alarms or role in self.connected:
            return
        for topic, payload in list(self.retained.items()):
            if subscribes(role, topic):
                role.receive(decode("rps", topic, payload, True), self.now)
        self.connected.append(role)
        self._feed(role, Connection())

    def cut(self, role):
        if role in self.connected:
            self.connected.remove(role)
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

    def _route(self, envelope, topic, payload):
        if envelope.channel in RETAINED:
            self.retained[topic] = payload
            if not payload:
                del self.retained[topic]
        for role in self.connected:
            if subscribes(role, topic):
                for delay, copy in self.carry(envelope, payload, role):
                    self.after(delay, self._deliver, role, topic, copy)

    def _deliver(self, role, topic, payload):
        if role in self.connected:
            self._feed(role, decode("rps", topic, payload, False))

    def _feed(self, role, event):
        self._send(role, role.receive(event, self.now))
        self._tick(role)

    def _tick(self, role):
        self._send(role, role.tick(self.now))
        if not role.done and role.wake_at < self._alarms[role]:
            self._alarms[role] = role.wake_at
            self.after(max(role.wake_at - self.now, 1e-6), self._wake, role, role.wake_at)

    def _wake(self, role, alarm):
        if self._alarms.get(role) == alarm:
            self._alarms[role] = math.inf
            self._tick(role)

    def _send(self, role, envelopes):
        if role in self.connected:
            for envelope in envelopes:
                self.publish(envelope)
