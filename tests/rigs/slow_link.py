"""A distant or narrow line to a broker: python slow_link.py PORT BROKER_PORT SECONDS BYTES_A_SECOND

The delay and the width count for each direction of each connection.
"""

import asyncio
import sys
import time
from contextlib import suppress

port, broker_port, delay, width = int(sys.argv[1]), int(sys.argv[2]), *map(float, sys.argv[3:])
CHUNK = int(min(2**16, width / 20))


async def carry(source, sink):
    on_the_way = asyncio.Queue()

    async def deliver():
        with suppress(OSError):
            while (piece := await on_the_way.get())[1]:
                await asyncio.sleep(piece[0] - time.monotonic())
                sink.write(piece[1])
                await sink.drain()
        sink.close()

    delivering = asyncio.create_task(deliver())
    with suppress(OSError):
        while data := await source.read(CHUNK):
            on_the_way.put_nowait((time.monotonic() + delay, data))
            await asyncio.sleep(len(data) / width)
    on_the_way.put_nowait((0, b""))
    await delivering


async def connect(from_client, to_client):
    from_broker, to_broker = await asyncio.open_connection("127.0.0.1", broker_port)
    await asyncio.gather(carry(from_client, to_broker), carry(from_broker, to_client))


async def main():
    server = await asyncio.start_server(connect, "127.0.0.1", port)
    print("listening", file=sys.stderr, flush=True)
    await server.serve_forever()


asyncio.run(main())
