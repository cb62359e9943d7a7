"""The embedded broker: for trying things out, so anonymous, in memory and on loopback only."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rps_core.errors import BadInput

HOST = "127.0.0.1"

log = logging.getLogger("rps")


def listen(port: int, or_any: bool = False) -> socket.socket:
    """Take the port, or with `or_any` a free one instead. Clients can connect from now on."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        if or_any:
            return listen(0)
        raise BadInput(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None


def url_of(listener: socket.socket) -> str:
    return f"mqtt://{HOST}:{listener.getsockname()[1]}"


@asynccontextmanager
async def embedded_broker(listener: socket.socket) -> AsyncIterator[None]:
    from rps_live.embedded_broker.amqtt_fixes import (
        FixedBroker,  # only the process that runs amqtt imports it
    )

    broker = FixedBroker()
    await broker.start()
    server = await asyncio.start_server(broker.accept, sock=listener)
    try:
        yield
    finally:
        server.close()
        await broker.shutdown()


async def serve(port: int) -> None:
    listener = listen(port)
    url = url_of(listener)
    async with embedded_broker(listener):
        log.info("the broker is at %s", url)
        await asyncio.Event().wait()
