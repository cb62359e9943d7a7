"""The bytes to and from a broker, over TCP or TLS, on asyncio's streams.

paho does not get the real socket, because watching one takes `add_reader`, which Windows' default
event loop lacks. It gets a `Stream`, whose methods are those of a non-blocking socket.
"""

import asyncio
import errno
import socket
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from rps_core.mqtt.diagnosis import HungUp
from rps_core.mqtt.settings import Node
from rps_core.tasks import in_thread

CONNECT_TIMEOUT = 5  # seconds for each address of a host
READ_SIZE = 2**20  # bytes; more than asyncio buffers, so one read takes all that has arrived
TCP_QUICKACK: int | None = getattr(socket, "TCP_QUICKACK", None)  # only Linux has it


class _QuietSocket(socket.socket):
    """A socket whose `shutdown` never raises.

    Windows' event loop calls `shutdown` even after a reset, and would print the error's traceback.
    """

    def shutdown(self, how: int) -> None:
        with suppress(OSError):
            super().shutdown(how)


def prepare_socket(connected: socket.socket) -> socket.socket:
    """Replace a connected socket with one that has TCP_NODELAY and whose `shutdown` is quiet."""
    with connected:  # closes it on an error, and does nothing once it is detached
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return _QuietSocket(connected.family, connected.type, connected.proto, connected.detach())


class Stream:
    """A connection's two buffers: paho reads and writes them, and asyncio moves the bytes."""

    def __init__(self, node: Node) -> None:
        self.received = bytearray()  # bytes that paho has not read yet
        self._unsent = bytearray()  # bytes that paho has written since the last `flush`
        self._node = node
        self._writer: asyncio.StreamWriter | None = None  # while it is open

    async def open(self) -> None:
        self._socket = await _connect(self._node)
        host = self._node.host if self._node.tls else None
        self._reader, self._writer = await asyncio.open_connection(
            sock=self._socket, ssl=self._node.tls, server_hostname=host
        )

    async def receive(self) -> None:
        """Wait for bytes from the broker, and add them to `received`. Raise `HungUp` at the end.

        While nobody calls it, TCP's buffers fill, which makes the broker wait.
        """
        if not (data := await self._reader.read(READ_SIZE)):
            raise HungUp
        self._unpack(data)
        # A stock Mosquitto holds a small packet back until TCP has acknowledged its last one,
        # which Linux would delay by 40 ms.
        if TCP_QUICKACK:
            with suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_TCP, TCP_QUICKACK, 1)

    def flush(self) -> None:
        """Pass the unsent bytes to asyncio, or drop them if the connection is closed."""
        data, self._unsent = self._unsent, bytearray()
        if self._writer and not self._writer.is_closing():
            self._writer.write(data)

    def _unpack(self, data: bytes) -> None:
        """Add bytes from the network to `received`. `WebSocket` overrides it to remove framing."""
        self.received += data

    # paho calls these.

    def setblocking(self, flag: bool) -> None:
        pass

    def recv(self, size: int) -> bytearray:
        if not self.received:
            raise BlockingIOError
        data = self.received[:size]
        del self.received[:size]
        return data

    def send(self, data: bytes) -> int:
        self._unsent += data
        return len(data)

    def close(self) -> None:
        """Flush, and abort the connection.

        The transport's own `close` would wait for as long as the broker does not read.
        """
        self.flush()
        if writer := self._writer:
            self._writer = None
            writer.transport.abort()


async def _connect(node: Node) -> socket.socket:
    """Return a TCP connection to the node, made in a thread of its own.

    asyncio would resolve the name in its default thread pool, which the application may keep busy.
    """
    connect = partial(socket.create_connection, (node.host, node.port), CONNECT_TIMEOUT)
    try:
        connected = in_thread(lambda: prepare_socket(connect()))
    except RuntimeError as error:  # no thread could be started
        raise OSError(errno.EAGAIN, str(error)) from None
    try:
        return await asyncio.wrap_future(connected)
    except asyncio.CancelledError:
        connected.add_done_callback(_close_unwanted)
        raise


def _close_unwanted(connected: Future[socket.socket]) -> None:
    """Close the socket of a connection attempt that succeeded after it was cancelled."""
    if not connected.exception():
        connected.result().close()
