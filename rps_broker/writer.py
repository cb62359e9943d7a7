"""Sends the embedded broker's packets to one client."""

import asyncio
from contextlib import suppress

from amqtt.adapters import StreamWriterAdapter

from rps_broker.retained import RetainedMessages

BACKLOG = 2**24  # bytes that may wait for one client, on top of all retained messages


class Writer(StreamWriterAdapter):
    """Sends the packets of one turn of the event loop together, and never waits for the client.

    A client that falls too far behind is disconnected. Its backlog waits here in one buffer, and
    not in the transport, where since Python 3.12 each write takes longer the more writes wait.
    """

    def __init__(self, writer: asyncio.StreamWriter, retained: RetainedMessages) -> None:
        super().__init__(writer)
        self._retained = retained
        self._backlog = bytearray()
        self._sender: asyncio.Task[None] | None = None

    def write(self, data: bytes) -> None:
        if len(self._backlog) > BACKLOG + self._retained.size:
            self._writer.transport.abort()
        if not self._writer.is_closing():
            self._backlog += data
            self._sender = self._sender or asyncio.create_task(self._send(), name="broker sender")

    async def drain(self) -> None:
        """Return at once. amqtt calls this after each packet."""

    async def close(self) -> None:
        """Send what the socket takes at once, and disconnect."""
        self._flush()
        self.is_closed = True
        self._writer.transport.abort()  # `close` would wait for a client that has stopped reading

    async def _send(self) -> None:
        with suppress(OSError):  # the reader notices too, and ends the session
            while self._backlog:
                self._flush()
                await self._writer.drain()
        self._sender = None

    def _flush(self) -> None:
        data, self._backlog = self._backlog, bytearray()
        if not self._writer.is_closing():
            self._writer.write(data)
