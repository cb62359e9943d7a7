"""Corrects faults of aiomqtt and paho. Each override says what goes wrong without it.

aiomqtt wraps a paho client, `self._client`, which does the protocol and calls the `_on_...`
methods. Several of the faults are in how aiomqtt ties paho's socket to the event loop, so this
class does that itself: it connects on a thread, and then reads and writes from the loop.
"""

import asyncio
import errno
import socket
import threading
import time
import traceback
from concurrent.futures import Future
from typing import Any

from aiomqtt.exceptions import MqttConnectError

from rps_core.client.plain import OnMessage, PlainClient
from rps_core.diagnosis import HungUp, Rejected
from rps_core.settings import Node


class FixedClient(PlainClient):
    def __init__(
        self, node: Node, identifier: str, will: tuple[str, str] | None, on_message: OnMessage
    ) -> None:
        super().__init__(node, identifier, will, on_message)
        self._tcp: socket.socket | None = None  # set while the event loop watches the socket
        self._connect_sent_at = 0.0
        self._heard = False  # whether anything arrived since the last check of the keepalive
        self._paho_recv, self._paho_send = self._client._sock_recv, self._client._sock_send
        vars(self._client)["_sock_recv"] = self._recv
        if node.scheme.startswith("ws"):
            vars(self._client)["_sock_send"] = self._send_to_websocket

    # Connecting and disconnecting

    async def _connect(self) -> None:
        """aiomqtt neither notices a hang-up before the CONNACK, nor cleans up when cancelled."""
        opened = self._open_socket()
        try:
            await asyncio.wrap_future(opened)
            self._watch_socket()
            either: list[asyncio.Future[Any]] = [self._connected, self._ended]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not self._connected.done():
                raise self._ended.result()
        except BaseException:
            opened.add_done_callback(lambda _: self._client._sock_close())
            raise

    def _open_socket(self) -> Future[None]:
        """Resolve the name, connect, and do the TLS and WebSocket handshakes, which all block.

        aiomqtt uses the event loop's default thread pool, which the application may keep busy.
        """
        opened: Future[None] = Future()
        opened.set_running_or_notify_cancel()  # so it is done only when the thread is

        def open_socket() -> None:
            try:
                self._client_connect()
            except Exception as error:
                # paho leaves the socket of a failed handshake open, held only by these frames.
                traceback.clear_frames(error.__traceback__)
                opened.set_exception(error)
            else:
                opened.set_result(None)

        try:
            threading.Thread(target=open_socket, name="mqtt connect", daemon=True).start()
        except RuntimeError as error:
            raise OSError(errno.EAGAIN, str(error)) from None
        return opened

    def _watch_socket(self) -> None:
        sock: Any = self._client.socket()
        self._tcp = tcp = sock if isinstance(sock, socket.socket) else sock._socket
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._loop.add_reader(tcp.fileno(), self._read)
        self._connect_sent_at = time.monotonic()
        self._write()

    async def _disconnect(self) -> None:
        """aiomqtt always sends DISCONNECT, which cancels the will even if our last status is lost.

        It also waits for as long as the broker does not read.
        """
        if not self._ended.done() and not self.unacknowledged:
            self._client.disconnect()
            self._write()
        self._client._sock_close()

    def _on_connect(self, client: Any, userdata: Any, flags: Any, code: Any, *_: Any) -> None:
        if code.is_failure:
            self._end(Rejected(code.value, str(MqttConnectError(code))))
        elif not self._connected.done():
            self.round_trip = time.monotonic() - self._connect_sent_at
            self._connected.set_result(None)

    def _on_disconnect(self, *_: Any, **__: Any) -> None:
        self._end(HungUp())

    # paho also makes these calls on the connecting thread. aiomqtt passes them on to the event
    # loop, and does not check that the socket is still open by then.

    def _on_socket_open(self, *_: Any, **__: Any) -> None:
        pass

    def _on_socket_register_write(self, *_: Any, **__: Any) -> None:
        if self._tcp:
            self._loop.call_soon(self._write)

    def _on_socket_unregister_write(self, *_: Any, **__: Any) -> None:
        if self._tcp:
            self._loop.remove_writer(self._tcp.fileno())

    def _on_socket_close(self, *_: Any, **__: Any) -> None:
        if self._tcp:
            self._loop.remove_reader(self._tcp.fileno())
            self._tcp = None

    # Reading

    def pause_reading(self) -> None:
        """aiomqtt reads on into a queue, so the broker never feels the backpressure."""
        super().pause_reading()
        if self._tcp:
            self._loop.remove_reader(self._tcp.fileno())

    def resume_reading(self) -> None:
        if self._tcp and self._paused and not self._ended.done():
            super().resume_reading()
            self._loop.add_reader(self._tcp.fileno(), self._read)
            self._loop.call_soon(self._read)  # buffered bytes do not make the socket readable

    def _read(self) -> None:
        """paho raises all kinds of exceptions when the peer does not speak MQTT.

        Our own callbacks never raise into paho, so their bugs cannot be mistaken for that.
        """
        self._heard = True
        try:
            self._client.loop_read()
            while self._tcp and not self._paused and self._has_buffered_bytes():
                self._client.loop_read()
        except Exception as error:
            self._end(ConnectionError(f"not MQTT ({error})"))

    def _has_buffered_bytes(self) -> bool:
        """Whether TLS holds decrypted bytes, of which the event loop knows nothing."""
        pending = getattr(self._tcp, "pending", None)
        return bool(pending and pending())

    def _recv(self, size: int) -> bytes:
        """paho only logs why a read failed, although a TLS alert says what the user must fix."""
        if self._paused:
            raise BlockingIOError  # paho may read many packets in one call
        try:
            return self._paho_recv(size)
        except BlockingIOError:
            raise
        except OSError as error:
            self._end(HungUp() if isinstance(error, ConnectionError) else error)
            raise

    def _end(self, why: BaseException) -> None:
        """Only stop reading. Closing the socket inside one of paho's callbacks would deadlock."""
        super()._end(why)
        self.pause_reading()

    # Writing

    def _write(self) -> None:
        self._client.loop_write()
        if self._tcp and self._client.want_write():
            self._loop.add_writer(self._tcp.fileno(), self._write)

    def _send_to_websocket(self, data: bytes) -> int:
        """paho's WebSocket returns 0 after sending part of a frame, and paho drops the packet.

        After a BlockingIOError it offers the packet again, and the WebSocket sends the rest.
        """
        if sent := self._paho_send(data):
            return sent
        raise BlockingIOError

    def _on_publish(self, client: Any, userdata: Any, mid: int, *more: Any) -> None:
        self._forget_publishes_before(mid)
        super()._on_publish(client, userdata, mid, *more)

    def _forget_publishes_before(self, packet_id: int) -> None:
        """paho keeps a publish whose PUBACK was lost, and drops any later one with the same id."""
        waiting = self._client._out_messages
        while (oldest := next(iter(waiting))) != packet_id:
            del waiting[oldest]

    # Keepalive

    def _check_each_second(self) -> None:
        """paho hangs up when a PINGRESP is late, even if it only waits behind other messages."""
        super()._check_each_second()
        if self._heard or self._paused:
            self._client._ping_t = 0
        self._heard = False
        self._client.loop_misc()
