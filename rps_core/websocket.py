"""A `Stream` inside a WebSocket. The `websockets` library does the protocol, with no I/O."""

import asyncio

from websockets import ClientProtocol, Frame, Opcode, Origin, State, Subprotocol
from websockets.uri import WebSocketURI

from rps_core.diagnosis import HungUp
from rps_core.stream import Stream


class WebSocket(Stream):
    async def open(self) -> None:
        node = self._node
        self._answered = asyncio.Event()  # the handshake is over, whether or not it succeeded
        self._protocol = ClientProtocol(
            WebSocketURI(bool(node.tls), node.host, node.port, node.path, query=""),
            origin=Origin(str(node).replace("ws", "http", 1)),  # some servers insist on one
            subprotocols=[Subprotocol("mqtt")],
            max_size=None,
        )
        await super().open()
        self._protocol.send_request(self._protocol.connect())
        self.flush()
        await self._answered.wait()

    def flush(self) -> None:
        if self._unsent and self._protocol.state is State.OPEN:
            self._protocol.send_binary(bytes(self._unsent))
        self._unsent = bytearray().join(self._protocol.data_to_send())
        super().flush()

    def data_received(self, data: bytes) -> None:
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            self._answered.set()
            if isinstance(event, Frame) and event.opcode in (Opcode.BINARY, Opcode.CONT):
                self.received += event.data
        super().data_received(b"")
        self.flush()  # the answer to a ping
        if error := self._protocol.handshake_exc:
            self._on_end(ConnectionError(f"the WebSocket handshake failed: {error}"))
        elif self._protocol.close_expected():
            self._on_end(HungUp())

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._answered.set()
