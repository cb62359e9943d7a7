"""Makes the client faster. Each override states what it gains, and none changes the interface.

The figures are for all processes of `rps play --broker`, with that one override removed.
"""

import io
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rps_core.client.fixes import FixedClient
from rps_core.client.plain import ANSWER_TIMEOUT, OnAnswer, OnMessage
from rps_core.settings import Node

READ_SIZE = 2**14  # bytes read from one socket before other work gets a turn
TCP_QUICKACK: int | None = getattr(socket, "TCP_QUICKACK", None)  # only Linux has it


class TunedClient(FixedClient):
    def __init__(
        self, node: Node, identifier: str, will: tuple[str, str] | None, on_message: OnMessage
    ) -> None:
        super().__init__(node, identifier, will, on_message)
        self._subscribes: dict[int | None, tuple[OnAnswer, float]] = {}  # callback, deadline
        self._buffer, self._buffer_size = io.BytesIO(), 0
        self._client.disable_logger()  # a public setting of paho, which logs every packet

    # Send without a task for each call. Otherwise a run takes 38% more CPU time.
    # Subscriptions take the same path, or a later publish would overtake them.

    def publish_nowait(self, topic: str, payload: str, retain: bool) -> None:
        self.unacknowledged += 1
        if self._client.publish(topic, payload, 1, retain).rc:
            self._end(ConnectionError("every packet id waits for an acknowledgement"))

    def subscribe_nowait(self, topics: Sequence[str], qos: int, on_answer: OnAnswer) -> None:
        _, packet_id = self._client.subscribe([(topic, qos) for topic in topics])
        self._subscribes[packet_id] = (on_answer, time.monotonic() + ANSWER_TIMEOUT)

    def unsubscribe_nowait(self, topics: Sequence[str]) -> None:
        self._client.unsubscribe(list(topics))

    def _on_publish(self, client: Any, userdata: Any, mid: int, *_: Any) -> None:
        self._forget_publishes_before(mid)
        self._acknowledge(remaining=len(self._client._out_messages) - 1)  # paho removes `mid` next

    def _on_subscribe(self, client: Any, userdata: Any, mid: int, codes: Any, *_: Any) -> None:
        if mid in self._subscribes:
            on_answer, _deadline = self._subscribes.pop(mid)
            try:
                on_answer([code.value for code in codes])
            except Exception as bug:
                self._end(bug)

    def _on_unsubscribe(self, *_: Any, **__: Any) -> None:
        pass

    def _check_each_second(self) -> None:
        super()._check_each_second()
        for packet_id, (_, deadline) in list(self._subscribes.items()):
            if deadline < time.monotonic():
                del self._subscribes[packet_id]

    # Receive without aiomqtt's queue, which starts a task for each message.
    # Otherwise a run takes 45% more CPU time.

    def _on_message(self, client: Any, userdata: Any, message: Any) -> None:
        topic = message.topic  # raises if it is not UTF-8, which is the broker's fault
        try:
            self._message_callback(topic, message.payload, message.retain)
        except Exception as bug:
            self._end(bug)

    # Read many packets in one system call, where paho makes three for each.
    # Otherwise a run takes 37% more CPU time.

    def _recv(self, size: int) -> bytes:
        if self._paused:
            raise BlockingIOError
        if data := self._buffer.read(size):
            return data
        received = super()._recv(READ_SIZE)
        self._buffer, self._buffer_size = io.BytesIO(received), len(received)
        return self._buffer.read(size)

    def _has_buffered_bytes(self) -> bool:
        return self._buffer.tell() < self._buffer_size or super()._has_buffered_bytes()

    # Acknowledge TCP segments at once. A stock Mosquitto holds a small packet back until its last
    # one is acknowledged, which Linux delays by 40 ms.
    # Otherwise, at 100 rounds a second, a round's median latency is 16 ms instead of 1.2 ms.

    def _read(self) -> None:
        super()._read()
        if self._tcp and TCP_QUICKACK:
            with suppress(OSError):
                self._tcp.setsockopt(socket.IPPROTO_TCP, TCP_QUICKACK, 1)
