"""One client's connection to the embedded broker: reads its packets, and acts on them in order."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from amqtt.adapters import BufferReader, ReaderAdapter, StreamReaderAdapter
from amqtt.errors import AMQTTError, MQTTError
from amqtt.mqtt import packet as kinds
from amqtt.mqtt import packet_class
from amqtt.mqtt.connack import CONNECTION_ACCEPTED, UNACCEPTABLE_PROTOCOL_VERSION, ConnackPacket
from amqtt.mqtt.packet import MQTTFixedHeader
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.session import IncomingApplicationMessage, Session

from rps_broker.broker import EmbeddedBroker
from rps_broker.topic_rules import can_publish_to, is_valid_text
from rps_broker.writer import Writer
from rps_core.mqtt.stream import prepare_socket
from rps_core.protocol.topics import SAVE

# The first seven bytes of a CONNECT's body show its version.
MQTT_3_1_1 = b"\0\4MQTT\4"
OTHER_VERSIONS = {b"\0\4MQTT\5": "MQTT 5", b"\0\6MQIsd": "MQTT 3.1"}
REFUSED = 0x80  # in a SUBACK, in place of the granted QoS
# These mean that the client hung up or broke the protocol. Any other exception is our own bug.
CLIENT_FAULTS = (AMQTTError, MQTTError, EOFError, OSError, UnicodeDecodeError)


async def serve_client(broker: EmbeddedBroker, accepted: socket.socket) -> None:
    """Serve one client until it leaves, breaks the protocol, or loses its id to another."""
    with suppress(*CLIENT_FAULTS):
        incoming, outgoing = await asyncio.open_connection(sock=prepare_socket(accepted))
        try:
            reader, writer = StreamReaderAdapter(incoming), Writer(outgoing, broker.retained)
            connection = _Connection(broker)
            connection.attach(await _read_connect(broker, reader, writer), reader, writer)
            await connection.run()
        finally:
            outgoing.transport.abort()


async def _read_connect(broker: EmbeddedBroker, reader: ReaderAdapter, writer: Writer) -> Session:
    """Read the client's CONNECT, and return the session that it asks for.

    The version is checked here, because amqtt would first parse the whole packet as MQTT 3.1.1.
    """
    header = await MQTTFixedHeader.from_stream(reader)
    body = await reader.read(header.remaining_length) if header else b""
    if not header or not body.startswith(MQTT_3_1_1):
        if version := OTHER_VERSIONS.get(body[: len(MQTT_3_1_1)]):
            broker.log_refusal(version)
        await ConnackPacket.build(0, UNACCEPTABLE_PROTOCOL_VERSION).to_stream(writer)
        await writer.close()
        raise MQTTError("not MQTT 3.1.1")
    packet, plugins = BufferReader(header.to_bytes() + body), broker.plugins_manager
    with _parsing():
        _, session = await BrokerProtocolHandler.init_from_connect(packet, writer, plugins)
    if session.will_flag and not can_publish_to(session.will_topic or ""):
        raise MQTTError("bad topic for a will")
    return session


@contextmanager
def _parsing() -> Iterator[None]:
    """Blame the client if amqtt cannot parse its packet. amqtt's errors are of many types."""
    try:
        yield
    except Exception as error:
        raise MQTTError("malformed packet") from error


class _Connection(BrokerProtocolHandler):
    """Finishes with each packet before it reads the next.

    amqtt's own handler starts a task for each packet, and has a queue for each kind. That is slow,
    and it drops what is queued when the client hangs up.
    """

    session: Session
    reader: ReaderAdapter
    writer: Writer

    def __init__(self, broker: EmbeddedBroker) -> None:
        super().__init__(broker.plugins_manager)
        self._broker = broker

    async def run(self) -> None:
        """Accept the client, and serve it until the connection ends."""
        broker, session = self._broker, self.session
        is_resumed = await broker.open_session(session, self)
        await ConnackPacket.build(is_resumed, CONNECTION_ACCEPTED).to_stream(self.writer)
        if is_resumed:
            # Nothing was queued while the client was away, and it need not subscribe again.
            for topic_filter, qos in broker.subscriptions_of(session):
                broker.replay(topic_filter, qos, session)
        with suppress(*CLIENT_FAULTS):
            await self._read_packets()
        await self.stop()
        await broker.close_session(session, self)

    async def stop(self) -> None:
        """Close the connection, and publish its will. A second call does nothing."""
        await self.writer.close()
        session = self.session
        if topic := session.will_topic:
            session.will_topic, will = None, bytes(session.will_message or b"")
            self._broker.publish(topic, will, session.will_qos or 0, bool(session.will_retain))

    async def _read_packets(self) -> None:
        while header := await MQTTFixedHeader.from_stream(self.reader):
            body = await self.reader.read(header.remaining_length)
            if self.writer.is_closed:  # the reader may still hold bytes from before a takeover
                return
            if header.packet_type == kinds.PUBLISH:
                self._on_publish(header.flags, body)
            elif header.packet_type != kinds.PUBACK:  # the broker resends nothing, so ignores these
                await self._on_other(header, body)

    def _on_publish(self, flags: int, body: bytes) -> None:
        """Parse a PUBLISH and pass it on. amqtt's parser for it would double the broker's work."""
        qos, retain = flags >> 1 & 3, bool(flags & 1)
        id_at = 2 + int.from_bytes(body[:2])
        payload_at = id_at + 2 if qos else id_at
        topic, payload = body[2:id_at].decode(), body[payload_at:]
        if qos > 2 or payload_at > len(body) or not can_publish_to(topic):
            raise MQTTError("bad PUBLISH")
        packet_id = int.from_bytes(body[id_at:payload_at])
        if qos:
            self._acknowledge(kinds.PUBACK if qos == 1 else kinds.PUBREC, packet_id)
        if qos == 2:  # the client may send it again, so it is passed on only at its PUBREL
            message = IncomingApplicationMessage(packet_id, topic, qos, payload, retain)
            self.session.inflight_in[packet_id] = message
        else:
            self._broker.publish(topic, payload, qos, retain)

    async def _on_other(self, header: MQTTFixedHeader, body: bytes) -> None:
        with _parsing():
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
        filters = [topic_filter for topic_filter, _ in requests]
        if not all(map(is_valid_text, filters)):
            raise MQTTError("bad filter")
        save_failed = SAVE in filters and not await broker.save()
        if self.writer.is_closed:  # another connection took the client id during the save
            return
        codes = []
        for topic_filter, qos in requests:
            if topic_filter == SAVE and save_failed:
                codes.append(REFUSED)
            else:
                codes.append(await broker.subscribe(topic_filter, qos, session))
        await self.mqtt_acknowledge_subscription(packet_id, codes)
        for topic_filter, qos in requests:
            broker.replay(topic_filter, qos, session)

    def _acknowledge(self, kind: int, packet_id: int) -> None:
        self.writer.write(MQTTFixedHeader(kind, length=2).to_bytes() + packet_id.to_bytes(2))
