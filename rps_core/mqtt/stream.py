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
    def shutdown(self, how: int) -> None:
        """Windows' loop calls this even after a reset, and would print the error's traceback."""
        with suppress(OSError):
            super().shutdown(how)


def prepare_socket(connected: socket.socket) -> socket.socket:
    """Take over a connection, and return a socket that sends at once and closes quietly."""
    with connected:  # closes it on an error, and does nothing once it is detached
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return _QuietSocket(connected.family, connected.type, connected.proto, connected.detach())


class Stream:
    def __init__(self, node: Node) -> None:
        self.received = bytearray()  # until paho takes it
        self._unsent = bytearray()  # until the next `flush`
        self._node = node
        self._writer: asyncio.StreamWriter | None = None  # while it is open

    async def open(self) -> None:
        self._socket = await _connect(self._node)
        host = self._node.host if self._node.tls else None
        self._reader, self._writer = await asyncio.open_connection(
            sock=self._socket, ssl=self._node.tls, server_hostname=host
        )

    async def receive(self) -> None:
        """Wait for bytes from the broker. While nobody does, TCP soon makes the broker wait."""
        if not (data := await self._reader.read(READ_SIZE)):
            raise HungUp
        self._unpack(data)
        # A stock Mosquitto holds a small packet back until TCP has acknowledged its last one,
        # which Linux would delay by 40 ms.
        if TCP_QUICKACK:
            with suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_TCP, TCP_QUICKACK, 1)

    def flush(self) -> None:
        data, self._unsent = self._unsent, bytearray()
        if self._writer and not self._writer.is_closing():
            self._writer.write(data)

    def _unpack(self, data: bytes) -> None:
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
        """A transport's own `close` would wait for as long as the broker does not read."""
        self.flush()
        if writer := self._writer:
            self._writer = None
            writer.transport.abort()


async def _connect(node: Node) -> socket.socket:
    """asyncio resolves names in its default thread pool, which the application may keep busy."""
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
    if not connected.exception():
        connected.result().close()
