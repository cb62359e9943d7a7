"""Runs the busy parts of `rps play` and `rps serve` in child processes, to use more than one core.

Each child is forked, so it need not import anything again. It shares a socket pair with its parent.
The child stops when it reads the end of that socket, which also happens if the parent is killed.
A child that fails sends its error back over the socket before it exits.
"""

import asyncio
import logging
import os
import pickle
import signal
import socket
import sys
import traceback
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from typing import NamedTuple, NoReturn

from rps_cli.lifetime import LOOP, STOP_SIGNALS
from rps_core.errors import BadInput, RpsError, Unfinished
from rps_core.tasks import LIMIT_HINT, plain_errors, side_tasks

Block = AbstractAsyncContextManager[object]
Service = Callable[[], Block]

ERROR_SIZE = 2**16  # bytes; far more than a pickled error takes


class Child(NamedTuple):
    pid: int
    channel: socket.socket


@contextmanager
def in_child_processes(services: Sequence[Service], stop_timeout: float) -> Iterator[Block]:
    """Fork a child for each service. Enter this before the event loop or any thread starts.

    It yields a block for the event loop, which fails if a child does. When either block ends, the
    children get `stop_timeout` seconds to stop, and are then killed. Where forking is not safe,
    the services run in the yielded block instead.
    """
    if sys.platform != "linux":
        yield nested([service() for service in services])
        return
    children: list[Child] = []

    @asynccontextmanager
    async def supervise() -> AsyncIterator[None]:
        try:
            async with side_tasks() as start:
                for child in children:
                    start(_raise_on_exit(child))
                yield
        finally:
            _stop(children, stop_timeout)

    try:
        for service in services:
            children.append(_fork(service))
        yield supervise()
    finally:
        _stop(children, stop_timeout)


@asynccontextmanager
async def nested(blocks: Sequence[Block]) -> AsyncIterator[None]:
    """Enter the blocks in order, and leave them in reverse order."""
    async with AsyncExitStack() as stack:
        for block in blocks:
            await stack.enter_async_context(block)
        yield


def _fork(service: Service) -> Child:
    parent_end, child_end = socket.socketpair()
    # The child keeps these signals blocked. Ctrl-C is for the parent, which stops it in its turn.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        if (pid := os.fork()) == 0:
            parent_end.close()
            _run_child(service, child_end)
    except OSError as error:
        raise BadInput(f"cannot start a process: {error.strerror}; {LIMIT_HINT}") from None
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        child_end.close()
    return Child(pid, parent_end)


def _run_child(service: Service, channel: socket.socket) -> NoReturn:
    async def serve() -> None:
        async with service():
            await _receive(channel)

    logging.getLogger("rps").disabled = True  # the parent sees and logs the same outages
    try:
        with plain_errors(), asyncio.Runner(loop_factory=LOOP) as runner:
            runner.run(serve())
    except RpsError as error:
        with suppress(OSError):
            channel.sendall(pickle.dumps(error))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)  # returning would run the rest of the parent's code a second time


async def _raise_on_exit(child: Child) -> NoReturn:
    if error := await _receive(child.channel):
        raise pickle.loads(error)
    raise Unfinished("one of the processes of this command died")


async def _receive(channel: socket.socket) -> bytes:
    channel.setblocking(False)
    return await asyncio.get_running_loop().sock_recv(channel, ERROR_SIZE)


def _stop(children: list[Child], timeout: float) -> None:
    """Stop all the children at once. This blocks, so that a second Ctrl-C cannot cut it short."""
    for child in children:
        child.channel.shutdown(socket.SHUT_WR)
    while children:
        pid, channel = children.pop()
        with channel, suppress(OSError):
            channel.settimeout(timeout)
            channel.recv(ERROR_SIZE)  # this returns when the child exits
        with suppress(ProcessLookupError, ChildProcessError):  # if SIGCHLD is ignored, it is gone
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
