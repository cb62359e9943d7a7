"""The event loop: uvloop where it exists, made to read MQTT packets in batches."""

import asyncio
import select
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

BATCH = 50  # reads from one socket before the others get their turn

if sys.platform == "win32":
    EventLoop = asyncio.SelectorEventLoop  # aiomqtt cannot use Windows' default loop
else:
    import uvloop

    class EventLoop(uvloop.Loop):
        """Calls a reader until its socket is empty, because aiomqtt reads one packet a call."""

        def add_reader(self, fd: Any, callback: Callable[..., Any], *args: Any) -> None:  # type: ignore[override]
            poller = select.poll()
            poller.register(fd, select.POLLIN)

            def drain() -> None:
                for _ in range(BATCH):
                    callback(*args)
                    if poller.poll(0) != [(fd, select.POLLIN)]:
                        break

            super().add_reader(fd, drain)

        def add_writer(self, fd: Any, callback: Callable[..., Any], *args: Any) -> None:  # type: ignore[override]
            with suppress(OSError):  # aiomqtt asks a turn late, when the batch may have closed it
                super().add_writer(fd, callback, *args)
