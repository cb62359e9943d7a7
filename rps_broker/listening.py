"""What the embedded broker and the web server share: accepting clients, and saying why not."""

import asyncio
import errno
import logging
import socket
from collections.abc import Awaitable, Callable
from typing import NoReturn

RETRY_AFTER = 0.05  # seconds

log = logging.getLogger("rps")


async def accept_clients(
    listener: socket.socket,
    serve: Callable[[socket.socket], Awaitable[object]],
    has_room: Callable[[], bool] = lambda: True,
) -> NoReturn:
    """When files run out, new clients wait. asyncio's server would flood the log instead."""
    listener.setblocking(False)
    warned = False
    while True:
        try:
            if not has_room():
                raise OSError(errno.EMFILE, "Too many open files")
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            await serve(connection)
        except OSError as error:
            if not warned and error.errno in (errno.EMFILE, errno.ENFILE):
                port = listener.getsockname()[1]
                log.warning("new clients wait on port %d: %s (ulimit -n)", port, error.strerror)
                warned = True
            await asyncio.sleep(RETRY_AFTER)


def cause(error: OSError) -> str:
    """Why a port cannot be used. Windows has no words for the commonest reason."""
    is_taken = error.errno == errno.EADDRINUSE
    return "Address already in use" if is_taken else error.strerror or str(error)
