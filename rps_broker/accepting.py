"""Accepts a listener's clients, and serves each in a task of its own.

`asyncio.start_server` is not used, for two reasons. It only logs a bug in a client's task, so the
client would reconnect and meet that bug for ever. And it hides the socket, which `prepare_socket`
must replace for Windows.
"""

import asyncio
import errno
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from rps_core.tasks import Work

RETRY_AFTER = 1.0  # seconds after the system has refused to accept a client

log = logging.getLogger("rps")


@asynccontextmanager
async def accepting(
    listener: socket.socket, serve: Callable[[socket.socket], Work]
) -> AsyncIterator[None]:
    """Serve clients until the block ends. If `serve` raises, the block is interrupted and fails.

    A task group around the block would do the same. But it would wrap the caller's own exceptions
    in a group, and would fail in a pytest fixture, which enters and leaves in different tasks.
    """
    loop, caller = asyncio.get_running_loop(), asyncio.current_task()
    assert caller is not None
    was_interrupted = False

    def interrupt_caller(task: asyncio.Task[None]) -> None:
        nonlocal was_interrupted
        was_interrupted = not task.cancelled() and caller.cancel()

    server = asyncio.create_task(_accept_clients(listener, serve), name="broker")
    server.add_done_callback(interrupt_caller)
    try:
        yield
    finally:
        server.remove_done_callback(interrupt_caller)
        # asyncio logs an error if `sock_accept` is cancelled just before it handles a new client.
        # Timers run after the sockets in each turn of the loop, so a timer cannot cause that.
        loop.call_later(0, server.cancel)
        await asyncio.wait([server])
        if was_interrupted:
            caller.uncancel()
        if not server.cancelled():
            try:
                server.result()
            except ExceptionGroup as bugs:  # several clients may meet one bug at the same moment
                raise bugs.exceptions[0] from None


async def _accept_clients(listener: socket.socket, serve: Callable[[socket.socket], Work]) -> None:
    listener.setblocking(False)
    async with asyncio.TaskGroup() as clients:
        while True:
            try:
                accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
            except ConnectionError:  # the client has already left
                continue
            except OSError as error:
                is_full = error.errno == errno.EMFILE
                cause = "too many open files (ulimit -n)" if is_full else error.strerror
                log.warning("new clients wait: %s", cause)
                await asyncio.sleep(RETRY_AFTER)
            else:
                clients.create_task(serve(accepted), name="broker client")
