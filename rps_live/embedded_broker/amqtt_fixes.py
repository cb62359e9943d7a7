"""amqtt's broker, with its faults fixed and a shorter path for each message.

Most methods here override private ones, so amqtt's version is pinned exactly. The docstring of
each override says what amqtt does without it.
"""

import asyncio
import logging
from contextlib import suppress

from amqtt.adapters import BufferReader, ReaderAdapter, WriterAdapter
from amqtt.broker import Broker
from amqtt.contexts import ListenerConfig
from amqtt.errors import MQTTError
from amqtt.mqtt.connack import UNACCEPTABLE_PROTOCOL_VERSION, ConnackPacket
from amqtt.mqtt.packet import MQTTFixedHeader
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.mqtt.publish import PublishPacket
from amqtt.mqtt.subscribe import SubscribePacket
from amqtt.mqtt.unsubscribe import UnsubscribePacket
from amqtt.session import Session

from rps_core.subscriptions import END_OF_REPLAY
from rps_live.embedded_broker.retained import Retained, RetainedMessages
from rps_live.embedded_broker.streams import Reader, Writer

MQTT_3_1_1 = b"\0\4MQTT\4"  # how the body of an MQTT 3.1.1 CONNECT starts
MAX_QOS = 1

# amqtt logs warnings when clients come and go. This logger is outside the `logging` hierarchy, so
# using it changes nothing for the rest of the process.
SILENT = logging.Logger("amqtt", logging.CRITICAL)


class FixedBroker(Broker):
    def __init__(self, retained: RetainedMessages) -> None:
        super().__init__({"listeners": {"default": {"type": "external"}}, "plugins": {}})
        self.logger = SILENT
        self._retained = retained
        self._wildcard_filters: set[str] = set()

    async def serve_client(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with suppress(EOFError, OSError, RuntimeError):  # amqtt raises these when a client hangs up
            await self.external_connected(Reader(reader), Writer(writer, self._retained), "default")

    async def add_subscription(self, subscription: tuple[str, int], session: Session) -> int:
        """amqtt grants QoS 2, and ignores the QoS of a repeated subscription."""
        topic_filter, qos = subscription[0], min(subscription[1], MAX_QOS)
        if _is_replay_marker(topic_filter):
            return qos
        self.unsubscribe(topic_filter, session)
        code = await super().add_subscription((topic_filter, qos), session)
        if topic_filter in self.subscriptions and _has_wildcard(topic_filter):
            self._wildcard_filters.add(topic_filter)
        return code

    def unsubscribe(self, topic_filter: str, session: Session) -> None:
        """amqtt keeps a filter that has no subscribers, and compares every message with it."""
        self._del_subscription(topic_filter, session)
        if not self.subscriptions.get(topic_filter):
            self.subscriptions.pop(topic_filter, None)
            self._wildcard_filters.discard(topic_filter)

    async def retain_message(
        self,
        source_session: Session | None,
        topic_name: str | None,
        data: bytes | bytearray | None,
        qos: int | None = None,
    ) -> None:
        """amqtt keeps them in a table that it has to scan, and cannot save."""
        if topic_name:
            self._retained.put(Retained(topic_name, bytes(data or b""), qos or 0))

    async def _authenticate(self, session: Session, _: ListenerConfig) -> bool:
        """Accept everyone. amqtt's plugin for that imports password libraries at every start."""
        session.is_anonymous = not session.username
        return True

    async def _del_all_subscriptions(self, session: Session) -> None:
        for topic_filter in list(self.subscriptions):
            self.unsubscribe(topic_filter, session)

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
        """Only wait for the disconnect, since `_Handler` acts on the packets.

        amqtt keeps a clean session after its client has left.
        """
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
        if _is_replay_marker(topic_filter):
            self._write(session, topic_filter, b"end", qos=0, retain=True)
        elif any(holder is session for holder, _ in self.subscriptions.get(topic_filter, [])):
            for topic, payload, stored_qos in self._retained.matching(topic_filter):
                self._write(session, topic, payload, min(qos, stored_qos), retain=True)

    async def _broadcast_message(
        self,
        session: Session | None,
        topic: str | None,
        data: bytes | bytearray | None,
        force_qos: int | None = None,
    ) -> None:
        """amqtt starts three tasks for each copy, to await an acknowledgement it never uses.

        It also compares the topic with every filter, even those without a wildcard.
        """
        if not topic:
            return
        filters = [each for each in self._wildcard_filters if self._matches(topic, each)]
        for topic_filter in (topic, *filters):
            for subscriber, granted in self.subscriptions.get(topic_filter, ()):
                qos = min(granted, force_qos or 0)
                self._write(subscriber, topic, data or b"", qos, retain=False)

    def _write(
        self, session: Session, topic: str, data: bytes | bytearray, qos: int, retain: bool
    ) -> None:
        handler = self._get_handler(session)
        if handler and handler.writer:
            qos = min(qos, MAX_QOS)
            packet_id = session.next_packet_id if qos else None
            packet = PublishPacket.build(topic, bytes(data), packet_id, False, qos, retain)
            handler.writer.write(packet.to_bytes())


class _Handler(BrokerProtocolHandler):
    """Acts on packets in the order sent, where amqtt has a queue for each kind.

    amqtt starts a task for each packet, in order. That order holds only if no method here ever
    suspends.
    """

    session: Session

    def __init__(self, broker: FixedBroker) -> None:
        super().__init__(broker.plugins_manager)
        self._broker = broker

    def attach(self, session: Session, reader: ReaderAdapter, writer: WriterAdapter) -> None:
        super().attach(session, reader, writer)
        self.logger = SILENT

    async def handle_publish(self, publish_packet: PublishPacket) -> None:
        await super().handle_publish(publish_packet)  # sends the acknowledgements
        while not self.session.delivered_message_queue.empty():
            message = self.session.delivered_message_queue.get_nowait()
            topic, data, qos = message.topic, message.data, message.qos
            if not topic or topic.startswith("$") or _has_wildcard(topic):
                await self.handle_connection_closed()
                return
            await self._broker._broadcast_message(self.session, topic, data, qos)
            if message.retain:
                await self._broker.retain_message(self.session, topic, data, qos)

    async def handle_subscribe(self, subscribe: SubscribePacket) -> None:
        await super().handle_subscribe(subscribe)
        request = asyncio.get_running_loop().create_future()
        request.set_result(self._pending_subscriptions.get_nowait())
        await self._broker._handle_subscription(self.session, self, request)

    async def handle_unsubscribe(self, unsubscribe: UnsubscribePacket) -> None:
        await super().handle_unsubscribe(unsubscribe)
        request = self._pending_unsubscriptions.get_nowait()
        for topic_filter in request.topics:
            self._broker.unsubscribe(topic_filter, self.session)
        await self.mqtt_acknowledge_unsubscription(request.packet_id)


def _has_wildcard(topic_filter: str) -> bool:
    return "+" in topic_filter or "#" in topic_filter


def _is_replay_marker(topic_filter: str) -> bool:
    return topic_filter.endswith(f"/{END_OF_REPLAY}") and not _has_wildcard(topic_filter)
