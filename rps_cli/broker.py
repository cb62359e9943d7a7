"""The embedded broker: amqtt on the loopback address, with its faults mended."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from amqtt.broker import Broker
from amqtt.session import Session

from rps_core.errors import BadInput

HOST = "127.0.0.1"
CONFIG = {
    "listeners": {
        "default": {"type": "external"}
    },  # we listen, so that we learn a free port's number
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}

log = logging.getLogger("rps")


class MendedBroker(Broker):
    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        """amqtt also calls this for each new client with every other client's filters."""
        if any(holder is session for holder, _ in self.subscriptions.get(subscription[0], [])):
            await super()._publish_retained_messages_for_subscription(subscription, session)


@asynccontextmanager
async def embedded_broker(port: int, or_any: bool = False) -> AsyncIterator[int]:
    """Serve while the block lasts, and yield the port. With `or_any`, a free one will also do."""
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)
    broker = MendedBroker(CONFIG)

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await broker.stream_connected(reader, writer, "default")

    await broker.start()
    try:
        server = await asyncio.start_server(accept, HOST, port)
    except OSError as error:
        if not or_any:
            raise BadInput(
                f"cannot listen on port {port}: {os.strerror(error.errno or 0)}"
            ) from None
        server = await asyncio.start_server(accept, HOST, 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        await broker.shutdown()


async def serve(port: int) -> None:
    async with embedded_broker(port) as port:
        log.info("the broker is at mqtt://%s:%d", HOST, port)
        await asyncio.Event().wait()
