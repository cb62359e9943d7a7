"""amqtt's broker, with its faults fixed and a shorter path for each message.

Most methods here override private ones, so amqtt's version is pinned exactly. The docstring of
each override says what amqtt does without it.
"""

import asyncio
import logging
from contextlib import suppress

from amqtt.adapters import BufferReader, ReaderAdapter, WriterAdapter
from amqtt.broker import Broker
from amqtt.errors import MQTTError
from amqtt.mqtt.connack import UNACCEPTABLE_PROTOCOL_VERSION, ConnackPacket
from amqtt.mqtt.packet import MQTTFixedHeader
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.mqtt.publish import PublishPacket
from amqtt.mqtt.subscribe import SubscribePacket
from amqtt.mqtt.unsubscribe import UnsubscribePacket
from amqtt.session import Session

from rps_broker.retained import Retained, RetainedMessages
from rps_broker.streams import Reader, Writer
from rps_core.mqtt.stream import prepare_socket
from rps_core.mqtt.subscriptions import END_OF_REPLAY

MQTT_3_1_1 = b"\0\4MQTT\4"  # how the body of an MQTT 3.1.1 CONNECT starts
OTHER_VERSIONS = {b"\0\4MQTT\5": "MQTT 5", b"\0\6MQIsd": "MQTT 3.1"}  # by as many bytes
MAX_QOS = 1
SESSION_PRESENT = 1  # the flag in a CONNACK

# amqtt logs warnings when clients come and go. This logger is outside the `logging` hierarchy, so
# using it changes nothing for the rest of the process.
SILENT = logging.Logger("amqtt", logging.CRITICAL)
log = logging.getLogger("rps")


class FixedBroker(Broker):
    def __init__(self, retained: RetainedMessages) -> None:
        super().__init__({"listeners": {"default": {"type": "external"}}, "plugins": {}})
        self.logger = SILENT
        self._retained = retained
        self._wildcard_filters: set[str] = set()
        self._not_yet_refused = dict(OTHER_VERSIONS)  # clients retry, so each is logged once
        self._clients: set[asyncio.Task[None]] = set()

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve a new client, until it leaves or the broker shuts down."""
        self._clients.add(task := asyncio.create_task(self._serve(reader, writer), name="broker"))
        task.add_done_callback(self._clients.discard)
        task.add_done_callback(lambda _: writer.transport.abort())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(EOFError, OSError, RuntimeError):  # amqtt raises these when a client hangs up
            prepare_socket(writer.get_extra_info("socket")._sock)
            await self.external_connected(Reader(reader), Writer(writer, self._retained), "default")

    async def shutdown(self) -> None:
        """amqtt leaves the clients of an external listener connected."""
        await asyncio.sleep(0)  # asyncio may still have a new client to hand over
        for task in self._clients:
            task.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)
        await super().shutdown()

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

    async def _del_all_subscriptions(self, session: Session) -> None:
        for topic_filter in list(self.subscriptions):
            self.unsubscribe(topic_filter, session)

    async def _initialize_client_session(
        self, reader: ReaderAdapter, writer: WriterAdapter, remote_address: str, remote_port: int
    ) -> tuple[BrokerProtocolHandler, Session]:
        """amqtt parses all of a CONNECT before its version, so on MQTT 5 it waits for more.

        It also accepts any topic for a will.
        """
        header = await MQTTFixedHeader.from_stream(reader)
        body = await reader.read(header.remaining_length) if header else b""
        if not header or not body.startswith(MQTT_3_1_1):
            if version := self._not_yet_refused.pop(body[: len(MQTT_3_1_1)], None):
                remedy = "set the client to MQTT 3.1.1, or use another broker, such as Mosquitto"
                log.warning("the embedded broker refused an %s client: %s", version, remedy)
            await ConnackPacket.build(0, UNACCEPTABLE_PROTOCOL_VERSION).to_stream(writer)
            await writer.close()
            raise MQTTError("not MQTT 3.1.1")
        connect, plugins = BufferReader(header.to_bytes() + body), self.plugins_manager
        _, session = await BrokerProtocolHandler.init_from_connect(connect, writer, plugins)
        if session.will_flag and not _can_publish_to(session.will_topic):
            raise MQTTError("bad topic for a will")
        session.keep_alive = 0  # amqtt never enforces it, yet starts a timer for every packet
        return _Handler(self), session

    async def _handle_client_session(
        self,
        reader: ReaderAdapter,
        writer: WriterAdapter,
        session: Session,
        handler: BrokerProtocolHandler,
        *_: object,
    ) -> None:
        """Accept the client, end any older connection with its id, and wait until it leaves.

        amqtt ends both connections, or neither. It also sends a new connection the retained
        messages of every filter, and keeps a clean session after its client has left.
        """
        client_id = session.client_id or ""
        old, old_handler = self._sessions.get(client_id, (None, None))
        if old and (old.clean_session or session.clean_session):
            await self._delete_session(client_id)
        elif old:  # its subscriptions carry on, since amqtt knows them by client id
            session.parent, session.inflight_in = SESSION_PRESENT, old.inflight_in
        handler.attach(session, reader, writer)
        handler.logger = SILENT
        self._sessions[client_id] = (session, handler)
        await handler.mqtt_connack_authorize(True)
        if old_handler:
            await old_handler.stop()
        await handler.start()
        if not await handler.wait_disconnect() and session.will_topic:
            will = bytes(session.will_message or b"")
            self.publish(session.will_topic, will, session.will_qos or 0, bool(session.will_retain))
        await handler.stop()
        if session.clean_session and self._get_handler(session) is handler:
            await self._delete_session(client_id)

    def replay(self, topic_filter: str, qos: int, session: Session) -> None:
        if _is_replay_marker(topic_filter):
            self._write(session, topic_filter, b"end", qos=0, retain=True)
        elif topic_filter in self.subscriptions:  # so it was not refused
            for topic, payload, stored_qos in self._retained.matching(topic_filter):
                self._write(session, topic, payload, min(qos, stored_qos), retain=True)

    def publish(self, topic: str, data: bytes, qos: int, retain: bool) -> None:
        """amqtt starts three tasks for each copy, to await an acknowledgement it never uses.

        It also compares the topic with every filter, even those without a wildcard, and keeps
        retained messages in a table that it has to scan, and cannot save.
        """
        filters = [each for each in self._wildcard_filters if self._matches(topic, each)]
        for topic_filter in (topic, *filters):
            for subscriber, granted in self.subscriptions.get(topic_filter, ()):
                self._write(subscriber, topic, data, min(granted, qos), retain=False)
        if retain:
            self._retained.put(Retained(topic, data, qos))

    def _write(self, session: Session, topic: str, data: bytes, qos: int, retain: bool) -> None:
        handler = self._get_handler(session)
        if handler and handler.writer and handler.session:  # a newer session, if it was resumed
            qos = min(qos, MAX_QOS)
            packet_id = handler.session.next_packet_id if qos else None
            packet = PublishPacket.build(topic, data, packet_id, False, qos, retain)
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

    async def handle_publish(self, publish_packet: PublishPacket) -> None:
        await super().handle_publish(publish_packet)  # sends the acknowledgements
        while not self.session.delivered_message_queue.empty():
            message = self.session.delivered_message_queue.get_nowait()
            topic, data, qos = message.topic, bytes(message.data), message.qos or 0
            if not _can_publish_to(topic):
                await self.handle_connection_closed()
                return
            self._broker.publish(topic, data, qos, message.retain)

    async def handle_subscribe(self, subscribe: SubscribePacket) -> None:
        await super().handle_subscribe(subscribe)
        request = self._pending_subscriptions.get_nowait()
        codes = [await self._broker.add_subscription(each, self.session) for each in request.topics]
        await self.mqtt_acknowledge_subscription(request.packet_id, codes)
        for topic_filter, qos in request.topics:
            self._broker.replay(topic_filter, qos, self.session)

    async def handle_unsubscribe(self, unsubscribe: UnsubscribePacket) -> None:
        await super().handle_unsubscribe(unsubscribe)
        request = self._pending_unsubscriptions.get_nowait()
        for topic_filter in request.topics:
            self._broker.unsubscribe(topic_filter, self.session)
        await self.mqtt_acknowledge_unsubscription(request.packet_id)


def _can_publish_to(topic: str | None) -> bool:
    return bool(topic and not topic.startswith("$") and not _has_wildcard(topic))


def _has_wildcard(topic_filter: str) -> bool:
    return "+" in topic_filter or "#" in topic_filter


def _is_replay_marker(topic_filter: str) -> bool:
    return topic_filter.endswith(f"/{END_OF_REPLAY}") and not _has_wildcard(topic_filter)
