"""amqtt, with its faults mended and the slowest parts of its path for a message cut short."""

import asyncio
import logging
from contextlib import suppress

from amqtt.adapters import (
    BufferReader,
    ReaderAdapter,
    StreamReaderAdapter,
    StreamWriterAdapter,
    WriterAdapter,
)
from amqtt.broker import Broker
from amqtt.errors import MQTTError
from amqtt.mqtt.connack import UNACCEPTABLE_PROTOCOL_VERSION, ConnackPacket
from amqtt.mqtt.packet import MQTTFixedHeader
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.mqtt.publish import PublishPacket
from amqtt.mqtt.subscribe import SubscribePacket
from amqtt.mqtt.unsubscribe import UnsubscribePacket
from amqtt.session import Session

MQTT_3_1_1 = b"\0\4MQTT\4"  # how the body of its CONNECT starts
BACKLOG = 2**24  # bytes waiting for one client; beyond this it is disconnected


class FixedBroker(Broker):
    def __init__(self) -> None:
        logging.getLogger("amqtt").setLevel(logging.CRITICAL)  # it logs clients that come and go
        anonymous = "amqtt.plugins.authentication.AnonymousAuthPlugin"
        super().__init__(
            {
                "listeners": {"default": {"type": "external"}},
                "plugins": {anonymous: {"allow_anonymous": True}},
            }
        )

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(EOFError, OSError, RuntimeError):  # how it reacts to a client that hangs up
            await self.external_connected(_Reader(reader), _Writer(writer), "default")
        writer.close()

    def unsubscribe(self, topic_filter: str, session: Session) -> None:
        """amqtt keeps an empty filter, and compares every later message with it."""
        self._del_subscription(topic_filter, session)
        if not self.subscriptions.get(topic_filter):
            self.subscriptions.pop(topic_filter, None)

    async def _initialize_client_session(
        self, reader: ReaderAdapter, writer: WriterAdapter, remote_address: str, remote_port: int
    ) -> tuple[BrokerProtocolHandler, Session]:
        """amqtt parses all of a CONNECT before its version, so on MQTT 5 it waits for more."""
        header = await MQTTFixedHeader.from_stream(reader)
        body = await reader.read(header.remaining_length) if header else b""
        if not header or not body.startswith(MQTT_3_1_1):
            await ConnackPacket.build(0, UNACCEPTABLE_PROTOCOL_VERSION).to_stream(writer)
            await writer.close()
            raise MQTTError("not MQTT 3.1.1")
        connect = BufferReader(header.to_bytes() + body)
        _, session = await super()._initialize_client_session(
            connect, writer, remote_address, remote_port
        )
        session.keep_alive = 0  # amqtt never enforces it, yet starts a timer for every packet
        return _Handler(self), session

    async def _client_message_loop(
        self, client_session: Session, handler: BrokerProtocolHandler
    ) -> None:
        """The handler acts on the packets, so only the end is left. amqtt keeps every session."""
        ending = asyncio.get_running_loop().create_future()
        ending.set_result(await handler.wait_disconnect())
        await self._handle_disconnect(client_session, handler, ending)
        if client_session.clean_session and self._get_handler(client_session) is handler:
            await super()._delete_session(client_session.client_id or "")

    async def _delete_session(self, client_id: str) -> None:
        """amqtt leaves the old connection open when a new one takes its client id."""
        await self._cleanup_session(client_id)

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        """amqtt also calls this for each new client with every other client's filters."""
        topic_filter, qos = subscription
        if all(holder is not session for holder, _ in self.subscriptions.get(topic_filter, [])):
            return
        topics = [topic_filter]
        if "+" in topic_filter or "#" in topic_filter:
            topics = [each for each in self.retained_messages if self._matches(each, topic_filter)]
        for topic in topics:
            if stored := self.retained_messages.get(topic):
                self._write(session, topic, stored.data, min(qos, stored.qos or 0), retain=True)

    async def _broadcast_message(
        self,
        session: Session | None,
        topic: str | None,
        data: bytes | bytearray | None,
        force_qos: int | None = None,
    ) -> None:
        """amqtt starts three tasks for each copy, to await an acknowledgement it never uses."""
        sent = force_qos or 0
        for topic_filter, subscribers in self.subscriptions.items():
            if topic and self._matches(topic, topic_filter):
                for subscriber, qos in subscribers:
                    self._write(subscriber, topic, data or b"", min(qos, sent), retain=False)

    def _write(
        self, session: Session, topic: str, data: bytes | bytearray, qos: int, retain: bool
    ) -> None:
        handler = self._get_handler(session)
        if handler and handler.writer:
            number = session.next_packet_id if qos else None
            packet = PublishPacket.build(topic, bytes(data), number, False, min(qos, 1), retain)
            handler.writer.write(packet.to_bytes())


class _Handler(BrokerProtocolHandler):
    """Acts on packets in the order sent, where amqtt has a queue for each kind.

    Each packet has a task, and these start in order. So nothing here may really wait.
    """

    session: Session

    def __init__(self, broker: FixedBroker) -> None:
        super().__init__(broker.plugins_manager)
        self._broker = broker

    async def handle_publish(self, publish_packet: PublishPacket) -> None:
        await super().handle_publish(publish_packet)  # the acknowledgements
        while not self.session.delivered_message_queue.empty():
            message = self.session.delivered_message_queue.get_nowait()
            topic, data, qos = message.topic, message.data, message.qos
            if not topic or topic.startswith("$") or "+" in topic or "#" in topic:
                await self.handle_connection_closed()
                return
            await self._broker._broadcast_message(self.session, topic, data, qos)
            if message.retain:
                await self._broker.retain_message(self.session, topic, data, qos)

    async def handle_subscribe(self, subscribe: SubscribePacket) -> None:
        await super().handle_subscribe(subscribe)
        request = asyncio.get_running_loop().create_future()
        request.set_result(self._pending_subscriptions.get_nowait())
        for topic_filter, _ in request.result().topics:
            self._broker.unsubscribe(topic_filter, self.session)  # or the earlier QoS stays
        await self._broker._handle_subscription(self.session, self, request)

    async def handle_unsubscribe(self, unsubscribe: UnsubscribePacket) -> None:
        await super().handle_unsubscribe(unsubscribe)
        request = self._pending_unsubscriptions.get_nowait()
        for topic_filter in request.topics:
            self._broker.unsubscribe(topic_filter, self.session)
        await self.mqtt_acknowledge_unsubscription(request.packet_id)


class _Reader(StreamReaderAdapter):
    async def read(self, n: int = -1) -> bytes:
        try:
            return await super().read(n)
        except (EOFError, OSError):
            await asyncio.sleep(0)  # or amqtt cancels the packets that it has read but not handled
            raise


class _Writer(StreamWriterAdapter):
    """Sends the packets of one turn of the loop together, and never waits for a slow client."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        super().__init__(writer)
        self._packets: list[bytes] = []

    def write(self, data: bytes) -> None:
        if not self._packets:
            asyncio.get_running_loop().call_soon(self._flush)
        self._packets.append(data)

    async def drain(self) -> None:
        pass

    async def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        packets, self._packets = self._packets, []
        if self._writer.is_closing():
            return
        if self._writer.transport.get_write_buffer_size() > BACKLOG:
            self._writer.transport.abort()
        else:
            self._writer.write(b"".join(packets))
