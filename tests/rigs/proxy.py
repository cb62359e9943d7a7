"""Stands between clients and a test's broker, to cut connections or to lose or change messages."""

import socket
import threading
from contextlib import suppress

from rig import Port, free_port

PUBLISH, QOS_1, PUBACK = 0x30, 0x02, b"\x40\x02"


class Proxy(Port):
    """`tamper` gets each packet published to a client, and returns it, or None to lose it."""

    def __init__(self, broker, tamper=lambda packet: packet):
        super().__init__(broker.rig, free_port())
        self._target, self._tamper, self._sockets = broker.port, tamper, []
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                broker = socket.create_connection(("127.0.0.1", self._target))
                self._sockets += [client, broker]
                for ends in ((client, broker, False), (broker, client, True)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, to_client):
        with suppress(OSError, IndexError), source.makefile("rb") as stream:
            while True:
                head = bytes([stream.read(1)[0], stream.read(1)[0]])
                while head[-1] & 0x80:
                    head += stream.read(1)
                body = stream.read(sum((byte & 0x7F) << 7 * i for i, byte in enumerate(head[1:])))
                passed = self._tamper(body) if to_client and head[0] & 0xF0 == PUBLISH else body
                if passed is not None:
                    sink.sendall(head + passed)
                elif head[0] & QOS_1:
                    after_topic = 2 + int.from_bytes(body[:2])
                    source.sendall(PUBACK + body[after_topic : after_topic + 2])
