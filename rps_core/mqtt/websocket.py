"""A `Stream` inside a WebSocket. The `websockets` library does the protocol, with no I/O."""

from websockets import ClientProtocol, Frame, Opcode, Origin, State, Subprotocol
from websockets.uri import WebSocketURI

from rps_core.mqtt.diagnosis import HungUp
from rps_core.mqtt.stream import Stream


class WebSocket(Stream):
    """A `Stream` that carries the MQTT bytes in binary WebSocket frames."""

    async def open(self) -> None:
        """Connect, and complete the WebSocket handshake."""
        node = self._node
        self._protocol = ClientProtocol(
            WebSocketURI(bool(node.tls), node.host, node.port, node.path, query=""),
            origin=Origin(str(node).replace("ws", "http", 1)),  # some servers insist on one
            subprotocols=[Subprotocol("mqtt")],
            max_size=None,
        )
        await super().open()
        self._protocol.send_request(self._protocol.connect())
        self.flush()
        while self._protocol.state is State.CONNECTING:
            await self.receive()

    async def receive(self) -> None:
        if self._protocol.close_expected():
            raise HungUp
        await super().receive()

    def flush(self) -> None:
        """Send the unsent bytes as one frame, with whatever else the protocol has to send."""
        if self._unsent and self._protocol.state is State.OPEN:
            self._protocol.send_binary(bytes(self._unsent))
        self._unsent = bytearray().join(self._protocol.data_to_send())
        super().flush()

    def _unpack(self, data: bytes) -> None:
        """Add the content of the binary frames in this data to `received`."""
        self._protocol.receive_data(data)
        if error := self._protocol.handshake_exc:
            raise ConnectionError(f"the WebSocket handshake failed: {error}")
        for event in self._protocol.events_received():
            if isinstance(event, Frame) and event.opcode in (Opcode.BINARY, Opcode.CONT):
                self.received += event.data
        self.flush()  # the protocol may have queued the answer to a ping
