"""Runs the busy parts of `rps play` and `rps serve` in child processes, to use more than one core.

Each child is forked, so it need not import anything again. It shares a socket pair with its parent.
The child stops when it reads the end of that socket, which also happens if the parent is killed.
A child sends its log lines and its error over the socket, and the parent reports them.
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
from typing import NoReturn

from rps_cli.lifetime import LOOP, STOP_SIGNALS
from rps_core.errors import BadInput, RpsError, Unfinished
from rps_core.tasks import LIMIT_HINT, plain_errors, side_tasks

Block = AbstractAsyncContextManager[object]  # something that runs during an `async with` block
Service = Callable[[], Block]  # makes a block, in the process that will run it

PACKET_SIZE = 2**16  # bytes; far more than a pickled error or log line takes

log = logging.getLogger("rps")


@contextmanager
def in_child_processes(services: Sequence[Service], stop_timeout: float | None) -> Iterator[Block]:
    """Fork a child for each service. Enter this before the event loop or any thread starts.

    It yields a block to enter inside the event loop. That block logs the children's lines, and
    raises if a child fails. When either `with` block ends, each child gets `stop_timeout` seconds
    to stop (None is no limit), and is then killed.

    It forks only on Linux, where that is safe. Elsewhere, the yielded block runs the services.
    """
    if sys.platform != "linux":
        yield nested([service() for service in services])
        return
    children: dict[int, socket.socket] = {}  # our end of each child's socket pair, by process id

    @asynccontextmanager
    async def supervise() -> AsyncIterator[None]:
        try:
            async with side_tasks() as start:
                for channel in children.values():
                    start(_report_until_exit(channel))
                yield
        finally:
            _stop(children, stop_timeout)

    try:
        children.update(map(_fork, services))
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


def _fork(service: Service) -> tuple[int, socket.socket]:
    """Start a child that runs the service. Return its process id and our end of its socket pair."""
    parent_end, child_end = socket.socketpair(type=socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
    # The child keeps these signals blocked. A terminal sends Ctrl-C to the children too, but only
    # the parent may act on it, so that the parts stop in the right order.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (*STOP_SIGNALS, signal.SIGHUP))
    try:
        if (pid := os.fork()) == 0:
            parent_end.close()
            _run_child(service, child_end)
    except OSError as error:
        raise BadInput(f"cannot start a process: {error.strerror}; {LIMIT_HINT}") from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        child_end.close()
    return pid, parent_end


def _run_child(service: Service, channel: socket.socket) -> NoReturn:
    """Run the service until the parent closes the channel, then send any error and exit."""

    async def serve() -> None:
        async with service():
            await asyncio.get_running_loop().sock_recv(channel, 1)

    def forward_to_parent(record: logging.LogRecord) -> bool:
        """Send a log line to the parent. Return False, so that the child does not print it too."""
        if record.module != "link":  # the parent sees and logs the same outages
            with suppress(OSError):  # the line is dropped if the parent is gone, or far behind
                channel.send(pickle.dumps(record.getMessage()))
        return False

    log.addFilter(forward_to_parent)
    try:
        with plain_errors(), asyncio.Runner(loop_factory=LOOP) as runner:
            runner.run(serve())
    except RpsError as error:
        channel.send(pickle.dumps(error))
    except BaseException:
        channel.send(pickle.dumps(RuntimeError(f"a child crashed:\n{traceback.format_exc()}")))
    finally:
        os._exit(0)  # returning would run the rest of the parent's code a second time


async def _report_until_exit(channel: socket.socket) -> NoReturn:
    """Report what a child sends. Raise when it exits, since we have not asked it to stop."""
    while packet := await asyncio.get_running_loop().sock_recv(channel, PACKET_SIZE):
        _report(packet)
    raise Unfinished("one of the processes of this command died")


def _report(packet: bytes) -> None:
    """Raise the error, or log the line, that a child has sent."""
    if isinstance(content := pickle.loads(packet), Exception):
        raise content
    log.warning("%s", content)


def _stop(children: dict[int, socket.socket], timeout: float | None) -> None:
    """Stop all the children, and then report what they sent last.

    It blocks the event loop on purpose, so that a second Ctrl-C cannot cut it short.
    """
    for channel in children.values():
        channel.shutdown(socket.SHUT_WR)
    packets = []
    while children:
        pid, channel = children.popitem()
        with channel, suppress(OSError):
            channel.settimeout(timeout)
            while packet := channel.recv(PACKET_SIZE):  # until the child exits
                packets.append(packet)
        # If SIGCHLD is ignored, the system has already removed a child that has exited.
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    for packet in packets:
        _report(packet)
