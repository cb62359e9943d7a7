"""amqtt's broker, with its faults fixed and a shorter path for each message.

Most methods here override private ones, so amqtt's version is pinned exactly. The docstring of
each override says what amqtt does without it.
"""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from amqtt.adapters import BufferReader, ReaderAdapter, StreamReaderAdapter
from amqtt.broker import Broker
from amqtt.codecs_amqtt import encode_string
from amqtt.errors import AMQTTError, MQTTError, NoDataError
from amqtt.mqtt import packet as kinds
from amqtt.mqtt import packet_class
from amqtt.mqtt.connack import UNACCEPTABLE_PROTOCOL_VERSION, ConnackPacket
from amqtt.mqtt.packet import MQTTFixedHeader
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.session import IncomingApplicationMessage, Session

from rps_broker.retained import Retained, RetainedMessages
from rps_broker.writer import Writer
from rps_core.mqtt.stream import prepare_socket
from rps_core.mqtt.subscriptions import END_OF_REPLAY
from rps_core.protocol.topics import SAVE
from rps_core.storage import Saver, StorageError

MQTT_3_1_1 = b"\0\4MQTT\4"  # how the body of an MQTT 3.1.1 CONNECT starts
OTHER_VERSIONS = {b"\0\4MQTT\5": "MQTT 5", b"\0\6MQIsd": "MQTT 3.1"}  # by as many bytes
MAX_QOS = 1
REFUSED = 0x80  # in a SUBACK, in place of the granted QoS
SESSION_PRESENT = 1  # the flag in a CONNACK
# What is raised when a client hangs up or breaks the protocol.
CLIENT_FAULTS = (AMQTTError, MQTTError, NoDataError, EOFError, OSError, UnicodeError)

log = logging.getLogger("rps")


class FixedBroker(Broker):
    def __init__(self, retained: RetainedMessages) -> None:
        super().__init__({"listeners": {"default": {"type": "external"}}, "plugins": {}})
        self.logger = logging.Logger("amqtt")  # outside the hierarchy, so that it logs no chatter
        self.saver: Saver[Retained] | None = None  # None without a data folder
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
        with suppress(*CLIENT_FAULTS):
            prepare_socket(writer.get_extra_info("socket")._sock)
            adapters = StreamReaderAdapter(reader), Writer(writer, self._retained)
            handler = _Handler(self)
            handler.attach(await self._read_connect(*adapters), *adapters)
            await self._run_session(handler.session, handler)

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
        if topic_filter == SAVE or _is_replay_marker(topic_filter):
            return qos
        self.unsubscribe(topic_filter, session)
        code = await super().add_subscription((topic_filter, qos), session)
        if topic_filter in self.subscriptions and _has_wildcard(topic_filter):
            self._wildcard_filters.add(topic_filter)
        return code

    async def save(self) -> bool:
        """Commit the retained messages received so far, and return whether that worked."""
        try:
            if self.saver:
                await self.saver.save()
        except StorageError:  # the saver has published the cause
            return False
        return True

    def unsubscribe(self, topic_filter: str, session: Session) -> None:
        """amqtt keeps a filter that has no subscribers, and compares every message with it."""
        self._del_subscription(topic_filter, session)
        if not self.subscriptions.get(topic_filter):
            self.subscriptions.pop(topic_filter, None)
            self._wildcard_filters.discard(topic_filter)

    async def _del_all_subscriptions(self, session: Session) -> None:
        for topic_filter in list(self.subscriptions):
            self.unsubscribe(topic_filter, session)

    async def _read_connect(self, reader: ReaderAdapter, writer: Writer) -> Session:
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
        return session

    async def _run_session(self, session: Session, handler: "_Handler") -> None:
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
        self._sessions[client_id] = (session, handler)
        await handler.mqtt_connack_authorize(True)
        if old_handler:
            await old_handler.stop()
        with suppress(*CLIENT_FAULTS):
            await handler.start()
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
            packet_id = handler.session.next_packet_id.to_bytes(2) if qos else b""
            body = encode_string(topic) + packet_id + data
            header = MQTTFixedHeader(kinds.PUBLISH, qos << 1 | retain, len(body))
            handler.writer.write(header.to_bytes() + body)


class _Handler(BrokerProtocolHandler):
    """Acts on one client's packets in the order sent.

    amqtt starts a task for each packet, and has a queue for each kind. That is most of its work,
    and it drops what is queued when the client hangs up.
    """

    session: Session
    reader: ReaderAdapter
    writer: Writer

    def __init__(self, broker: FixedBroker) -> None:
        super().__init__(broker.plugins_manager)
        self._broker = broker

    async def start(self) -> None:
        """Return once the client has left or has been displaced."""
        while header := await MQTTFixedHeader.from_stream(self.reader):
            body = await self.reader.read(header.remaining_length)
            if self.writer.is_closed:
                return
            if header.packet_type == kinds.PUBLISH:
                self._on_publish(header.flags, body)
            elif header.packet_type != kinds.PUBACK:  # nothing is resent, so it has no use
                await self._on_other(header, body)

    async def stop(self) -> None:
        """Close the connection, and publish its will once."""
        await self.writer.close()
        session = self.session
        if topic := session.will_topic:
            session.will_topic, will = None, bytes(session.will_message or b"")
            self._broker.publish(topic, will, session.will_qos or 0, bool(session.will_retain))

    def _on_publish(self, flags: int, body: bytes) -> None:
        """amqtt's own parser for this packet would double the broker's work."""
        qos, retain = flags >> 1 & 3, bool(flags & 1)
        id_at = 2 + int.from_bytes(body[:2])
        data_at = id_at + 2 if qos else id_at
        topic, data = body[2:id_at].decode(), body[data_at:]
        if qos > 2 or data_at > len(body) or not _can_publish_to(topic):
            raise MQTTError("bad PUBLISH")
        packet_id = int.from_bytes(body[id_at:data_at])
        if qos:
            self._acknowledge(kinds.PUBACK if qos == 1 else kinds.PUBREC, packet_id)
        if qos == 2:  # it may come again, so it waits for its PUBREL
            message = IncomingApplicationMessage(packet_id, topic, qos, data, retain)
            self.session.inflight_in[packet_id] = message
        else:
            self._broker.publish(topic, data, qos, retain)

    async def _on_other(self, header: MQTTFixedHeader, body: bytes) -> None:
        packet: Any = await packet_class(header).from_stream(BufferReader(body), header)
        broker, session = self._broker, self.session
        match header.packet_type:
            case kinds.SUBSCRIBE:
                await self._on_subscribe(packet.variable_header.packet_id, packet.payload.topics)
            case kinds.UNSUBSCRIBE:
                for topic_filter in packet.payload.topics:
                    broker.unsubscribe(topic_filter, session)
                self._acknowledge(kinds.UNSUBACK, packet.variable_header.packet_id)
            case kinds.PUBREL:
                self._acknowledge(kinds.PUBCOMP, packet.packet_id)
                if message := session.inflight_in.pop(packet.packet_id, None):
                    broker.publish(message.topic, bytes(message.data), 2, message.retain)
            case kinds.PINGREQ:
                await self.handle_pingreq(packet)
            case kinds.DISCONNECT:
                session.will_topic = None
                await self.stop()
            case _:
                raise MQTTError("not a packet that a client may send now")

    async def _on_subscribe(self, packet_id: int, requests: list[tuple[str, int]]) -> None:
        """Subscribe, send the SUBACK, and replay. A request for `SAVE` first waits for the disk."""
        broker, session = self._broker, self.session
        save_failed = SAVE in dict(requests) and not await broker.save()
        if self.writer.is_closed:  # another connection took the client id during the save
            return
        codes = [
            REFUSED
            if topic_filter == SAVE and save_failed
            else await broker.add_subscription((topic_filter, qos), session)
            for topic_filter, qos in requests
        ]
        await self.mqtt_acknowledge_subscription(packet_id, codes)
        for topic_filter, qos in requests:
            broker.replay(topic_filter, qos, session)

    def _acknowledge(self, kind: int, packet_id: int) -> None:
        self.writer.write(MQTTFixedHeader(kind, length=2).to_bytes() + packet_id.to_bytes(2))


def _can_publish_to(topic: str | None) -> bool:
    return bool(topic and not topic.startswith("$") and not _has_wildcard(topic))


def _has_wildcard(topic_filter: str) -> bool:
    return "+" in topic_filter or "#" in topic_filter


def _is_replay_marker(topic_filter: str) -> bool:
    return topic_filter.endswith(f"/{END_OF_REPLAY}") and not _has_wildcard(topic_filter)
