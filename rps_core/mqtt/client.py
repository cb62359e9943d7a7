"""One MQTT connection to a broker. To reconnect, make a new client.

aiomqtt sets up a paho client, `self._client`, which does the protocol and calls the `_on_...`
methods. aiomqtt's own calls take a task for each message, so this class calls paho directly, and
no call waits for the broker's answer. It uses private parts of both libraries: read it against any
new version of either. docs/performance.md says what each shortcut gains.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, Self

import aiomqtt
from aiomqtt.exceptions import MqttConnectError
from paho.mqtt._packet import convert_exception, decode_publish
from paho.mqtt.client import MQTT_ERR_SUCCESS, MQTTv311

from rps_core.mqtt.diagnosis import HungUp, Rejected
from rps_core.mqtt.settings import Node
from rps_core.mqtt.stream import Stream

KEEPALIVE = 5  # seconds between pings
STALL_TIMEOUT = 2 * KEEPALIVE  # seconds to wait for a CONNACK, or for the next PUBACK
ANSWER_TIMEOUT = 60  # seconds to wait for a SUBACK, which on a slow link queues behind messages

OnMessage = Callable[[str, bytes, bool], None]  # gets the topic, the payload and the retain flag
OnAnswer = Callable[[list[int]], None]  # gets the SUBACK's return code for each filter

decode_topic = convert_exception(bytes.decode)  # paho hangs up on a topic that is not UTF-8


class Client(aiomqtt.Client):
    """A connection whose calls to publish and subscribe return without waiting for the broker.

    Use it in `async with`, and await `raise_when_lost` meanwhile. Every failure of the connection
    is an OSError. An exception in a callback ends the connection too, and `raise_when_lost` raises
    it unchanged.
    """

    def __init__(
        self, node: Node, identifier: str, will: tuple[str, str] | None, on_message: OnMessage
    ) -> None:
        """`will` is the topic and payload of a retained last will."""
        super().__init__(
            node.host,
            node.port,
            identifier=identifier,
            username=node.username,
            password=node.password,
            will=aiomqtt.Will(*will, qos=1, retain=True) if will else None,
            keepalive=KEEPALIVE,
        )
        self.round_trip = 0.0  # seconds from our CONNECT to the broker's CONNACK
        self._message_callback = on_message
        self._publishes: deque[int] = deque()  # the packet ids that wait for a PUBACK
        self._subscribes: dict[int | None, OnAnswer] = {}  # by packet id, until the SUBACK
        self._ended: asyncio.Future[BaseException] = self._loop.create_future()
        self._progress = asyncio.Event()  # set by a CONNACK, a PUBACK, and the connection's end
        self._seconds_stalled = 0
        self._reading = asyncio.Event()  # clear while paused
        self._reading.set()
        if node.scheme.startswith("ws"):
            from rps_core.mqtt.websocket import WebSocket  # its library takes 15 ms to import

            self._stream: Stream = WebSocket(node)
        else:
            self._stream = Stream(node)
        paho = self._client
        paho.disable_logger()  # it logs every packet
        # aiomqtt's callbacks would watch a real socket, and track each UNSUBSCRIBE.
        paho.on_socket_open = paho.on_socket_close = paho.on_socket_unregister_write = None
        paho.on_unsubscribe = None
        # These replace three of paho's private methods, on this instance only.
        vars(paho).update(
            _create_socket=lambda: self._stream,
            _handle_publish=self._handle_publish,
            _handle_pubackcomp=self._handle_puback,
        )

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._connect_and_read(), name="mqtt")
        try:
            async with asyncio.timeout(STALL_TIMEOUT):
                await self._progress.wait()
            if not self._client.is_connected():
                await self.raise_when_lost()
        except BaseException:
            await self.__aexit__()
            raise
        self._check_each_second()
        return self

    async def __aexit__(self, *_: object) -> None:
        """Close the connection, with a DISCONNECT only if every publish is acknowledged.

        A DISCONNECT cancels the will, which is still needed if our `offline` status was lost.
        """
        if self._client.is_connected() and not self._publishes:
            self._client.disconnect()
            self._write()
        self._end(HungUp())
        await asyncio.wait([self._task])

    @property
    def unacknowledged(self) -> int:
        """How many publishes wait for a PUBACK. The caller must keep this below 65,535."""
        return len(self._publishes)

    async def raise_when_lost(self) -> NoReturn:
        """Wait until the connection ends, and raise the reason."""
        raise await asyncio.shield(self._ended)

    def publish_nowait(self, topic: str, payload: str, retain: bool) -> None:
        """Publish at QoS 1, without ever sending the message again.

        paho's own `publish` would keep a copy, to send again on reconnecting.
        """
        packet_id = self._client._mid_generate()
        self._publishes.append(packet_id)
        self._client._send_publish(packet_id, topic.encode(), payload.encode(), 1, retain)

    def subscribe_nowait(self, topics: Sequence[str], qos: int, on_answer: OnAnswer) -> None:
        """Send one SUBSCRIBE. `on_answer` is not called if the SUBACK never comes."""
        _, packet_id = self._client.subscribe([(topic, qos) for topic in topics])
        self._subscribes[packet_id] = on_answer
        self._loop.call_later(ANSWER_TIMEOUT, self._subscribes.pop, packet_id, None)

    def unsubscribe_nowait(self, topics: Sequence[str]) -> None:
        """Send one UNSUBSCRIBE. Some brokers never answer it."""
        self._client.unsubscribe(list(topics))

    def pause_reading(self) -> None:
        """Deliver no message until `resume_reading`. The message callback may call either."""
        self._reading.clear()

    def resume_reading(self) -> None:
        self._reading.set()

    async def flush(self, patience: float) -> bool:
        """Return True once every publish is acknowledged.

        Return False if the connection ends first, or no PUBACK comes for `patience` seconds.
        """
        with suppress(TimeoutError):
            while self._publishes and not self._ended.done():
                self._progress.clear()
                async with asyncio.timeout(patience):
                    await self._progress.wait()
        return not self._publishes

    async def _connect_and_read(self) -> None:
        """Open the stream, send the CONNECT, and feed paho with packets until the end."""
        try:
            await self._stream.open()
            self._connect_sent_at = time.monotonic()
            self._client_connect()
            while not self._ended.done():
                if not self._reading.is_set():
                    await self._reading.wait()
                elif self._stream.received:
                    self._client.loop_read()  # this handles one packet
                else:
                    await self._stream.receive()
                    # Any bytes show that the broker is alive, so they count as the answer to
                    # a ping. paho would hang up if the PINGRESP were queued behind many messages.
                    self._client._ping_t = 0
        except (BrokenPipeError, ConnectionAbortedError, ConnectionResetError):
            self._end(HungUp())
        except Exception as error:
            self._end(error)

    def _write(self) -> None:
        """Send the packets that paho has queued."""
        self._client.loop_write()
        self._stream.flush()

    def _check_each_second(self) -> None:
        """Keep the connection alive, or drop it if its publishes are no longer acknowledged.

        A stall is counted in calls, so time spent suspended is not blamed on the broker.
        """
        if self._ended.done():
            return
        self._loop.call_later(1, self._check_each_second)
        stalled = self._publishes and self._reading.is_set()
        self._seconds_stalled = self._seconds_stalled + 1 if stalled else 0
        if self._seconds_stalled > STALL_TIMEOUT:
            self._end(ConnectionError(f"no publish was acknowledged for {STALL_TIMEOUT} s"))
        if not self._reading.is_set():
            self._client._ping_t = 0  # the PINGRESP may be among what we have not read
        self._client.loop_misc()

    def _end(self, why: BaseException) -> None:
        """Close the connection. Only the first call's reason is kept."""
        if not self._ended.done():
            self._ended.set_result(why)
            self._progress.set()
            self._stream.close()
            self._task.cancel()

    # paho calls these. The two handlers replace its own, which build objects for every packet.

    def _handle_publish(self) -> int:
        """Pass a received message to the callback, and acknowledge it if its QoS asks for that."""
        packet = self._client._in_packet
        message = decode_publish(packet["command"], packet["packet"], MQTTv311)
        self._message_callback(decode_topic(message.topic), bytes(message.payload), message.retain)
        return self._client._send_puback(message.mid) if message.qos else MQTT_ERR_SUCCESS

    def _handle_puback(self, _kind: str) -> int:
        """Stop waiting for this publish and for every earlier one.

        PUBACKs come in order, so an earlier publish that has none yet will never get one.
        """
        packet_id = int.from_bytes(self._client._in_packet["packet"])
        if packet_id in self._publishes:
            while self._publishes.popleft() != packet_id:
                pass
            self._seconds_stalled = 0
            self._progress.set()
        return MQTT_ERR_SUCCESS

    def _on_connect(self, client: Any, userdata: Any, flags: Any, code: Any, *_: Any) -> None:
        if code.is_failure:
            self._end(Rejected(code.value, str(MqttConnectError(code))))
        self.round_trip = time.monotonic() - self._connect_sent_at
        self._progress.set()

    def _on_disconnect(self, *_: Any, **__: Any) -> None:
        self._end(HungUp())

    def _on_subscribe(self, client: Any, userdata: Any, mid: int, codes: Any, *_: Any) -> None:
        if on_answer := self._subscribes.pop(mid, None):
            on_answer([code.value for code in codes])

    def _on_socket_register_write(self, *_: Any, **__: Any) -> None:
        self._loop.call_soon(self._write)
