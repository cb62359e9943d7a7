"""amqtt, with its faults mended and the slowest parts of its path for a message cut short."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.mqtt.publish import PublishPacket
from amqtt.session import Session

BACKLOG = 2**24  # bytes waiting for one client; beyond this it is disconnected


class MendedBroker(Broker):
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

    async def _authenticate(self, session: Session, _: Any) -> bool:
        session.keep_alive = 0  # amqtt never enforces it, yet starts a timer for every packet
        return await super()._authenticate(session, _)

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        """amqtt also calls this for each new client with every other client's filters."""
        if any(holder is session for holder, _ in self.subscriptions.get(subscription[0], [])):
            for topic, stored in self.retained_messages.items():
                if self._matches(topic, subscription[0]):
                    self._write(session, topic, stored.data, subscription[1], retain=True)

    async def _handle_message_delivery(
        self,
        client_session: Session,
        handler: BrokerProtocolHandler,
        wait_deliver: asyncio.Future[Any],
    ) -> bool:
        """amqtt takes one message a turn, and drops the rest when their publisher disconnects."""
        while await super()._handle_message_delivery(client_session, handler, wait_deliver):
            if client_session.delivered_message_queue.empty():
                return True
            wait_deliver = asyncio.Future()
            wait_deliver.set_result(client_session.delivered_message_queue.get_nowait())
        return False

    async def _broadcast_message(
        self,
        session: Session | None,
        topic: str | None,
        data: bytes | bytearray | None,
        force_qos: int | None = None,
    ) -> None:
        """amqtt starts three tasks for each copy, to await an acknowledgement it never uses."""
        for topic_filter, subscribers in self.subscriptions.items():
            if topic and self._matches(topic, topic_filter):
                for subscriber, qos in subscribers:
                    self._write(subscriber, topic, data or b"", qos, retain=False)

    def _write(
        self, session: Session, topic: str, data: bytes | bytearray, qos: int, retain: bool
    ) -> None:
        handler = self._get_handler(session)
        if handler and handler.writer:
            number = session.next_packet_id if qos else None
            packet = PublishPacket.build(topic, bytes(data), number, False, min(qos, 1), retain)
            handler.writer.write(packet.to_bytes())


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
