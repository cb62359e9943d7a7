"""The adapters through which amqtt reads from and writes to one client's connection."""

import asyncio

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter

from rps_live.embedded_broker.retained import RetainedMessages

BACKLOG = 2**24  # bytes that may wait for one client, beside a replay of all retained messages


class Reader(StreamReaderAdapter):
    async def read(self, n: int = -1) -> bytes:
        try:
            return await super().read(n)
        except (EOFError, OSError):
            # amqtt now cancels the packets that it has read but not handled, so let them run first.
            await asyncio.sleep(0)
            raise


class Writer(StreamWriterAdapter):
    """Sends the packets of one turn of the event loop together, and never waits for the client.

    A client that falls too far behind is disconnected.
    """

    def __init__(self, writer: asyncio.StreamWriter, retained: RetainedMessages) -> None:
        super().__init__(writer)
        self._retained = retained
        self._packets: list[bytes] = []

    def write(self, data: bytes) -> None:
        if not self._packets:
            asyncio.get_running_loop().call_soon(self._flush)
        self._packets.append(data)

    async def drain(self) -> None:
        pass

    async def close(self) -> None:
        self._flush()
        self._writer.transport.abort()  # `close` would wait for a client that has stopped reading

    def _flush(self) -> None:
        packets, self._packets = self._packets, []
        if self._writer.is_closing():
            return
        if self._writer.transport.get_write_buffer_size() > BACKLOG + self._retained.size:
            self._writer.transport.abort()
        else:
            self._writer.write(b"".join(packets))
