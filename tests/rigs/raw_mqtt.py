"""An MQTT 3.1.1 client that sends exactly the bytes that a test gives it, and returns packets."""

import asyncio
from contextlib import ExitStack, asynccontextmanager

from rig import PATIENCE

from rps_broker.server import embedded_broker, listen

CONNACK, DISCONNECT, PINGREQ, PINGRESP = b"\x20\x02\0\0", b"\xe0\0", b"\xc0\0", b"\xd0\0"


def packet(first_byte, body):
    length, encoded = len(body), b""
    while length >= 128:
        length, encoded = length // 128, encoded + bytes([length % 128 + 128])
    return bytes([first_byte]) + encoded + bytes([length]) + body


def string(text):
    data = text.encode() if isinstance(text, str) else text
    return len(data).to_bytes(2) + data


def connect(client_id, will=(), clean=True):
    """`will` is a topic and a payload, which is retained."""
    flags = (0x24 if will else 0) | (2 if clean else 0)
    fields = b"".join(map(string, [client_id, *will]))
    return packet(0x10, string("MQTT") + bytes([4, flags, 0, 60]) + fields)


def publish(topic, payload, retain=False):
    """At QoS 0, so it is also what a subscriber receives."""
    return packet(0x30 | retain, string(topic) + payload.encode())


def subscribe(*filters):
    return packet(0x82, b"\0\1" + b"".join(string(each) + b"\0" for each in filters))


def suback(*codes):
    return packet(0x90, b"\0\1" + bytes(codes))


class RawClient:
    def __init__(self, reader, writer):
        self._reader, self.writer = reader, writer

    def send(self, *packets):
        self.writer.write(b"".join(packets))
        return self

    async def receives(self, *packets):
        """Check that these packets come next."""
        async with asyncio.timeout(PATIENCE):
            for expected in packets:
                assert await self._reader.readexactly(len(expected)) == expected
        return self

    async def receives_only(self, *packets):
        """Check that these packets come next, and that the broker has no more to send."""
        await self.receives(*packets)
        return await self.send(PINGREQ).receives(PINGRESP)

    async def rest(self):
        """Wait until the broker disconnects, and return what it sent before."""
        try:
            return await asyncio.wait_for(self._reader.read(), PATIENCE)
        except ConnectionResetError:
            return b""


@asynccontextmanager
async def raw_clients(folder=None):
    """Run the embedded broker, and yield a function that connects a client and sends packets."""

    async def client(*packets):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        connections.callback(writer.transport.abort)
        return RawClient(reader, writer).send(*packets)

    with ExitStack() as connections:
        async with embedded_broker(listener := listen(0), folder):
            yield client
