"""The event loop: uvloop where it exists, fitted to the way that aiomqtt uses its sockets."""

import asyncio
import select
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

BATCH = 50  # reads from one socket before the others get their turn
LAST_BATCH = 10_000  # uvloop reports a reset socket only once, so that one is read to its end


def _write_together(fd: int, write: Callable[..., Any], *args: Any) -> None:
    """paho sends each packet by itself. Corked, a batch wakes the broker only once."""
    if sys.platform != "linux":
        write(*args)
        return
    with socket.fromfd(fd, socket.AF_INET, socket.SOCK_STREAM) as copy:  # `write` may close `fd`
        copy.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        write(*args)
        copy.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)


if sys.platform == "win32":
    EventLoop = asyncio.SelectorEventLoop  # aiomqtt cannot use Windows' default loop
else:
    import uvloop

    class EventLoop(uvloop.Loop):
        def add_reader(self, fd: Any, callback: Callable[..., Any], *args: Any) -> None:  # type: ignore[override]
            """Call a reader until its socket is empty, because aiomqtt reads one packet a call."""
            poller = select.poll()
            poller.register(fd, select.POLLIN)

            def drain() -> None:
                for reads in range(1, LAST_BATCH):
                    callback(*args)
                    events = sum(flags for _, flags in poller.poll(0))
                    if not events & select.POLLIN or (reads >= BATCH and events == select.POLLIN):
                        break

            super().add_reader(fd, drain)

        def add_writer(self, fd: Any, callback: Callable[..., Any], *args: Any) -> None:  # type: ignore[override]
            """aiomqtt asks a turn late, by when the socket may have been closed."""
            with suppress(OSError, RuntimeError):
                super().add_writer(fd, _write_together, fd, callback, *args)

        def default_exception_handler(self, context: dict[str, Any]) -> None:
            """aiomqtt trips over its own cancelled future if we leave while it is connecting."""
            if not isinstance(context.get("exception"), asyncio.CancelledError):
                super().default_exception_handler(context)
