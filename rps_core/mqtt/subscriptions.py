"""One connection's subscriptions, and when each has received all of its retained messages.

A broker answers a SUBSCRIBE by replaying the retained messages that match. MQTT does not mark
the end of that replay, and does not order it against any acknowledgement: some brokers replay
from another thread, and some cancel the replay on UNSUBSCRIBE. So a replay counts as complete when
one of these happens first:

1. Every topic has delivered its message. This is the usual case for pages of the log.
2. No retained message has arrived for the quiet period. Only this can show that a topic has none.
3. The end-of-replay marker arrives. After its other filters, a client subscribes to an exact topic
   that ends in `/end-of-replay`. The embedded broker answers with one message, after the retained
   messages of all earlier filters. To any other broker it is a topic on which nobody publishes.

Silence could also be a link that has stalled in the middle of the replay. So a role's own filters,
and any fetch with a wildcard, are followed by one more SUBSCRIBE, the trailer. Its SUBACK queues
behind the replay, and the quiet period begins only after that.

A fetch unsubscribes once its replay is complete, and nothing waits for an UNSUBACK.

Like a role, this class does no I/O. It returns packets to send and events for the role, so the
link and the simulation run the same code.
"""

import math
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

from rps_core.protocol.role import Connection, Fetch, Fetched, Listen, Subscribed
from rps_core.protocol.topics import topic_of

END_OF_REPLAY = "end-of-replay"
QUIET_PERIOD = 0.27  # seconds, plus a round trip; it allows for a replay that is 200 ms late
RESEND_AFTER = 3.0  # seconds to wait for a SUBACK; a broker with a full queue may drop one
HIGHEST_QOS = 2  # a SUBACK's code is the QoS granted, and any higher code is a refusal
FILTERS_PER_PACKET = 8  # some brokers disconnect a client that sends more
BYTES_PER_PACKET = 1000  # of filters, for brokers that limit a packet to 1 KiB


@dataclass(frozen=True, eq=False)
class Subscribe:
    """A SUBSCRIBE packet to send. Pass its answer to `on_suback`."""

    topics: tuple[str, ...]
    qos: int = 0


@dataclass(frozen=True)
class Unsubscribe:
    """An UNSUBSCRIBE packet to send."""

    topics: tuple[str, ...]


Output = Subscribe | Unsubscribe | Connection | Fetched | Subscribed


@dataclass(eq=False)
class _Replay:
    """The wait for the retained messages of one fetch, or of the role's own filters."""

    fetch: Fetch | None  # None for the role's own filters
    topics: Sequence[str]
    awaited: set[str]  # topics that have delivered nothing yet; a wildcard always stays
    unanswered: list[Subscribe]  # packets without a SUBACK
    deadline: float  # when to send those again or, if there are none, when the quiet period ends
    resend_after: float = RESEND_AFTER  # it doubles with each resend, in case the link is only slow
    # The topics on which a live message has made the replay's retained one out of date.
    overtaken: set[str] = field(default_factory=set)

    def may_include(self, topic: str) -> bool:
        """Whether a retained message on this topic may belong to this replay.

        Wildcards are not matched: the role's own filters and a fetch of every name accept any.
        """
        return self.fetch is None or self.fetch.name == "+" or topic in self.awaited


class Subscriptions:
    """Decides what one connection subscribes to and unsubscribes from, and when a replay ends."""

    def __init__(
        self, prefix: str, filters: Sequence[str], marker: str, quiet_period: float
    ) -> None:
        """`filters` are the role's own. `marker` is the topic of the end-of-replay marker."""
        self.forbidden: str | None = None  # one of the filters, if the broker refuses it
        self._prefix, self._filters, self._marker = prefix, filters, marker
        self._trailer = f"{marker}/trailer"  # nobody publishes on it
        self._quiet_period = quiet_period
        self._granted_qos = 0
        self._use_counts = Counter(filters)  # by topic; it is unsubscribed when its count is 0
        self._replays: list[_Replay] = []  # unfinished, oldest first
        self._awaiting_marker: deque[_Replay] = deque()
        self._broker_sends_marker = False

    @property
    def wake_at(self) -> float:
        """The time at which `tick` must next be called."""
        return min((replay.deadline for replay in self._replays), default=math.inf)

    def open(self, qos: int, now: float) -> list[Output]:
        """Subscribe to the role's own filters. A `Connection` follows their replay."""
        self._granted_qos = qos
        return self._start(None, self._filters, qos, now)

    def request(self, effect: Fetch | Listen, now: float) -> list[Output]:
        """Return the packets that start a fetch, or that switch listening on or off."""
        if isinstance(effect, Fetch):
            names = [name for name in (effect.name, effect.followed_by) if name]
            topics = [topic_of(self._prefix, *each) for each in product(names, effect.channels)]
            self._use_counts.update(topics)
            return self._start(effect, topics, 0, now)
        topic = topic_of(self._prefix, effect.name, effect.channel)
        if not effect.on:
            return self._release([topic])
        self._use_counts[topic] += 1
        return [Subscribe((topic,))]

    def on_suback(self, packet: Subscribe, codes: Sequence[int], now: float) -> list[Output]:
        """Record the answer to a packet. The quiet period begins with a replay's last answer.

        If one of the role's own filters is refused, it is tried again at QoS 0. If it is refused
        there too, `forbidden` is set.
        """
        replay = next((each for each in self._replays if packet in each.unanswered), None)
        if replay is None:
            return []
        replay.unanswered.remove(packet)
        answers = zip(packet.topics, codes, strict=False)
        refused = [topic for topic, code in answers if code > HIGHEST_QOS]
        if replay.fetch is None and packet.topics != (self._trailer,):
            self._granted_qos = min([self._granted_qos, *codes])
            if refused and packet.qos:  # a NATS cluster that has lost a node refuses only QoS 1
                self._granted_qos = 0
                retry = Subscribe(tuple(refused))
                replay.unanswered.append(retry)
                return [retry]
            if refused:
                self.forbidden = refused[0]
                self._replays.remove(replay)
                return []
        if not replay.unanswered:
            replay.deadline = now + self._quiet_period
        return []

    def is_outdated(self, topic: str) -> bool:
        """Whether a retained message on this topic is so late that a live one has overtaken it."""
        return any(topic in replay.overtaken for replay in self._replays)

    def on_message(self, topic: str, payload: bytes, retained: bool, now: float) -> list[Output]:
        """Update the replays with a message, and return the output of any that it completes.

        Call it for every message, after the role has been given that message.
        """
        if topic == self._marker:
            self._broker_sends_marker = True
            return self._finish(self._awaiting_marker.popleft()) if self._awaiting_marker else []
        if not self._replays:
            return []
        if not retained:
            for replay in self._replays:
                # A fetch still wants the retained message, unless this one has removed it.
                if replay.fetch is None or not payload:
                    replay.overtaken.add(topic)
            return []
        out: list[Output] = []
        in_progress = False
        for replay in list(self._replays):
            # A message restarts the quiet period of its own replay and of every later one. On a
            # slow link those are queued behind it, so their silence does not show an absence.
            if replay.may_include(topic):
                in_progress = True
            if in_progress and not replay.unanswered:
                replay.deadline = now + self._quiet_period
            replay.awaited.discard(topic)
            if not replay.awaited:
                out += self._finish(replay)
        return out

    def restart_timers(self, now: float) -> None:
        """Give every replay at least a full quiet period from now.

        Call it after a pause in reading the socket, since silence during that pause means nothing.
        """
        for replay in self._replays:
            replay.deadline = max(replay.deadline, now + self._quiet_period)

    def tick(self, now: float) -> list[Output]:
        """Resend the packets whose SUBACK is overdue, and end the replays that have gone quiet."""
        out: list[Output] = []
        for replay in [each for each in self._replays if now >= each.deadline]:
            if replay.unanswered:
                replay.resend_after *= 2
                replay.deadline = now + replay.resend_after
                out += replay.unanswered
            else:
                out += self._finish(replay)
        return out

    def _start(
        self, fetch: Fetch | None, topics: Sequence[str], qos: int, now: float
    ) -> list[Output]:
        """Begin a replay. Return its packets, with the trailer and the marker where they apply."""
        packets = [Subscribe(some, qos) for some in _split(topics)]
        is_for_every_name = any(topic.startswith(f"{self._prefix}/+/") for topic in topics)
        if fetch is None or is_for_every_name:
            packets.append(Subscribe((self._trailer,)))
        replay = _Replay(
            fetch,
            topics,
            awaited=set(topics),
            unanswered=list(packets),
            deadline=now + RESEND_AFTER,
        )
        self._replays.append(replay)
        if fetch is None or self._broker_sends_marker:
            self._awaiting_marker.append(replay)
            packets.append(Subscribe((self._marker,)))
        return list(packets)

    def _finish(self, replay: _Replay) -> list[Output]:
        """End a replay, unless it has ended already. Return its events and any UNSUBSCRIBE."""
        if replay not in self._replays:
            return []
        self._replays.remove(replay)
        if replay.fetch is None:
            return [Subscribed(self._granted_qos, self._broker_sends_marker), Connection()]
        return [*self._release(replay.topics), Fetched(replay.fetch)]

    def _release(self, topics: Sequence[str]) -> list[Output]:
        """Give up one use of each topic, and unsubscribe from those that nothing else uses."""
        self._use_counts.subtract(topics)
        unused = [topic for topic in topics if self._use_counts[topic] <= 0]
        for topic in unused:
            del self._use_counts[topic]
        return [Unsubscribe(some) for some in _split(unused)]


def _split(topics: Sequence[str]) -> list[tuple[str, ...]]:
    """Divide the topics among as few packets as every broker accepts."""
    longest = max(map(len, topics), default=0) + 3  # with its length field and its QoS
    size = min(FILTERS_PER_PACKET, BYTES_PER_PACKET // longest)
    return [tuple(topics[start : start + size]) for start in range(0, len(topics), size)]
