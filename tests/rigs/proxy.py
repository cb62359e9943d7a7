"""An MQTT proxy in front of a test's broker. It can cut connections, lose or change messages, and
imitate the ways in which other brokers differ from Mosquitto."""

import queue
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from paho.mqtt.client import topic_matches_sub
from rig import Port, free_port

PUBLISH, PUBACK, SUBSCRIBE, SUBACK, UNSUBSCRIBE, UNSUBACK = 0x30, 0x40, 0x80, 0x90, 0xA0, 0xB0
RETAIN, QOS_1 = 0x01, 0x02


@dataclass
class Quirks:
    """How the broker seems to behave. A test may change these while clients are connected."""

    replay_delay: float = 0  # seconds by which retained messages fall behind all other packets
    unsubscribe_cancels_replay: bool = False
    ignores_unknown_unsubscribe: bool = False  # no UNSUBACK for a filter that was not subscribed
    replays_to_wildcards: bool = True
    max_filters: float = float("inf")  # in one packet; it hangs up on more
    oversized_packets: int = 0  # how often it has
    # Whether to drop a packet to the client, given its type and its number among that type, from 1.
    drops: Callable[[int, int], bool] = lambda kind, number: False
    # Returns the body of a packet to the client other than a PUBLISH, given its type and body.
    rewrites: Callable[[int, bytes], bytes] = lambda kind, body: body
    stalls_after: str | None = None  # a topic; once a client publishes on it, nothing more passes
    stalls_before: str | None = None  # a topic; the same, but that message is held back too
    stalled: bool = False


class Proxy(Port):
    """`tamper` gets the body of each PUBLISH to a client, and returns it, or None to lose it.

    The keyword arguments are the fields of `Quirks`.
    """

    def __init__(self, broker, tamper=lambda packet: packet, **quirks):
        super().__init__(broker.rig, free_port())
        self.quirks = Quirks(**quirks)
        self._target, self._tamper, self._sockets = broker.port, tamper, []
        self._listener = socket.create_server(("127.0.0.1", self.port))
        in_thread(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            hang_up(each)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                broker = socket.create_connection(("127.0.0.1", self._target))
                for each in (client, broker):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets += [client, broker]
                Connection(client, broker, self._tamper, self.quirks)


class Connection:
    def __init__(self, client, broker, tamper, quirks):
        self._client, self._broker, self._tamper, self._quirks = client, broker, tamper, quirks
        self._filters = frozenset()
        self._unreplayed = set()  # filters that have had no retained message since their SUBSCRIBE
        self._unanswered = set()  # the ids of UNSUBSCRIBE packets that get no answer
        self._counts = Counter()
        self._replay = queue.Queue()
        self._locks = {client: threading.Lock(), broker: threading.Lock()}
        in_thread(self._pump, client, self._from_client)
        in_thread(self._pump, broker, self._from_broker)
        in_thread(self._replay_late)

    def _pump(self, source, handle):
        with suppress(OSError, IndexError), source.makefile("rb") as stream:
            while True:
                head = bytes([stream.read(1)[0], stream.read(1)[0]])
                while head[-1] & 0x80:
                    head += stream.read(1)
                length = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(head[1:]))
                handle(head[0] & 0xF0, head, stream.read(length))
        self._replay.put(None)
        hang_up(self._client)
        hang_up(self._broker)

    def _from_client(self, kind, head, body):
        if kind in (SUBSCRIBE, UNSUBSCRIBE):
            filters = filters_in(body, with_qos=kind == SUBSCRIBE)
            if len(filters) > self._quirks.max_filters:
                self._quirks.oversized_packets += 1
                raise ConnectionAbortedError
            if kind == SUBSCRIBE:
                self._filters |= filters
                self._unreplayed.update(filters)
            else:
                if self._quirks.ignores_unknown_unsubscribe and filters - self._filters:
                    self._unanswered.add(body[:2])
                self._filters -= filters
        if kind == PUBLISH and split_string(body)[0] == self._quirks.stalls_before:
            self._quirks.stalls_before, self._quirks.stalled = None, True
        self._send(self._broker, head + body)
        if kind == PUBLISH and split_string(body)[0] == self._quirks.stalls_after:
            self._quirks.stalls_after, self._quirks.stalled = None, True

    def _from_broker(self, kind, head, body):
        self._counts[kind] += 1
        if self._quirks.drops(kind, self._counts[kind]):
            return
        if kind == UNSUBACK and body in self._unanswered:
            self._unanswered.remove(body)
        elif kind != PUBLISH:
            self._send(self._client, head + self._quirks.rewrites(kind, body))
        elif (passed := self._tamper(body)) is None or self._withholds(head, body):
            self._lose(head, body)
        elif head[0] & RETAIN and self._quirks.replay_delay:
            self._replay.put((time.monotonic() + self._quirks.replay_delay, head, passed))
        else:
            self._send(self._client, head + passed)

    def _withholds(self, head, body):
        """Without replays to wildcards, only an exact filter gets a retained message, and once."""
        if self._quirks.replays_to_wildcards or not head[0] & RETAIN:
            return False
        topic = split_string(body)[0]
        was_asked_for = topic in self._unreplayed
        self._unreplayed.discard(topic)
        return not was_asked_for

    def _replay_late(self):
        with suppress(OSError):
            for due, head, body in iter(self._replay.get, None):
                time.sleep(max(0, due - time.monotonic()))
                topic = split_string(body)[0]
                subscribed = any(topic_matches_sub(each, topic) for each in self._filters)
                if subscribed or not self._quirks.unsubscribe_cancels_replay:
                    self._send(self._client, head + body)
                else:
                    self._lose(head, body)

    def _lose(self, head, body):
        """Acknowledge a message in the client's place, or the broker's window would fill."""
        if head[0] & QOS_1:
            self._send(self._broker, bytes([PUBACK, 2]) + split_string(body)[1][:2])

    def _send(self, sink, packet):
        while self._quirks.stalled:
            time.sleep(0.01)
        with self._locks[sink]:
            sink.sendall(packet)


def split_string(data):
    """The MQTT string at the start of the data, and the rest."""
    end = 2 + int.from_bytes(data[:2])
    return data[2:end].decode(errors="replace"), data[end:]


def filters_in(body, with_qos):
    filters, rest = set(), body[2:]
    while rest:
        topic_filter, rest = split_string(rest)
        filters.add(topic_filter)
        rest = rest[1:] if with_qos else rest
    return filters


def hang_up(sock):
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


def in_thread(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()
