"""Runs the embedded broker. It accepts every client, so it listens on the loopback address only."""

import errno
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from rps_broker.accepting import accepting
from rps_broker.retained import RetainedMessages
from rps_broker.saving import saving
from rps_core.errors import BadInput

HOST = "127.0.0.1"
PROBE_TIMEOUT = 0.2  # seconds; Windows takes two to report that nobody listens on a port


def listen(port: int) -> socket.socket:
    """Listen on the port, or on a free one if it is 0. Raise BadInput if it cannot be used."""
    try:
        if port:
            _check_free(port)
        return socket.create_server((HOST, port))
    except OSError as error:
        raise BadInput(f"cannot listen on port {port}: {cause(error)}") from None


def cause(error: OSError) -> str:
    """Why a port cannot be used. Windows has no words for the commonest reason."""
    is_taken = error.errno == errno.EADDRINUSE
    return "Address already in use" if is_taken else error.strerror or str(error)


def url_of(listener: socket.socket) -> str:
    return f"mqtt://{HOST}:{listener.getsockname()[1]}"


@asynccontextmanager
async def local_broker() -> AsyncIterator[str]:
    """Run an MQTT broker in this event loop, on a free port of this machine, and yield its URL.

    It keeps its retained messages in memory, until the block ends.
    """
    listener = listen(0)
    async with embedded_broker(listener, None):
        yield url_of(listener)


@asynccontextmanager
async def embedded_broker(listener: socket.socket, folder: Path | None) -> AsyncIterator[None]:
    """Serve the listener's clients, then close it. A data folder keeps the retained messages."""
    # amqtt is slow to import, so only a process that runs the broker does that.
    from rps_broker.broker import EmbeddedBroker
    from rps_broker.connection import serve_client

    async with AsyncExitStack() as stack:
        stack.enter_context(listener)
        broker = EmbeddedBroker(RetainedMessages())
        if folder:
            saver = saving(folder, broker.retained, broker.publish)
            broker.saver = await stack.enter_async_context(saver)
        await stack.enter_async_context(accepting(listener, partial(serve_client, broker)))
        yield


def _check_free(port: int) -> None:
    """Raise OSError if another program has the port.

    On macOS and Windows, binding can succeed beside a broker that listens on every address, so this
    also tries to connect. It binds first, so that on Linux the other broker logs no connection.
    """
    socket.create_server((HOST, port)).close()
    with socket.socket() as probe:
        probe.settimeout(PROBE_TIMEOUT)
        if probe.connect_ex((HOST, port)) == 0:
            raise OSError(errno.EADDRINUSE, "another program answers there")
