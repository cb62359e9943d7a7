"""A slow network link to a broker: python slow_link.py PORT BROKER_PORT DELAY BANDWIDTH

The delay, in seconds, and the bandwidth, in bytes a second, apply to each direction of each
connection.
"""

import asyncio
import socket
import sys
import time
from contextlib import suppress

port, broker_port = map(int, sys.argv[1:3])
delay, bandwidth = map(float, sys.argv[3:])
CHUNK = int(min(2**16, bandwidth / 20))


async def forward(source, sink):
    in_transit = asyncio.Queue()  # chunks with the time at which each is due, then None

    async def deliver():
        with suppress(OSError):
            while item := await in_transit.get():
                due, chunk = item
                await asyncio.sleep(due - time.monotonic())
                sink.write(chunk)
                await sink.drain()
        sink.close()

    delivering = asyncio.create_task(deliver())
    with suppress(OSError):
        while chunk := await source.read(CHUNK):
            in_transit.put_nowait((time.monotonic() + delay, chunk))
            await asyncio.sleep(len(chunk) / bandwidth)
    in_transit.put_nowait(None)
    await delivering


async def connect(from_client, to_client):
    # With loopback's own large buffers and segments, the broker would never have to queue.
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    narrow.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460)
    narrow.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    narrow.connect(("127.0.0.1", broker_port))
    from_broker, to_broker = await asyncio.open_connection(sock=narrow)
    await asyncio.gather(forward(from_client, to_broker), forward(from_broker, to_client))


async def main():
    server = await asyncio.start_server(connect, "127.0.0.1", port)
    print("listening", file=sys.stderr, flush=True)
    await server.serve_forever()


asyncio.run(main())
