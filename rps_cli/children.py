"""Gives the busy parts of `rps play` and `rps serve` a process each, to use more than one core."""

import asyncio
import logging
import multiprocessing
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from multiprocessing.connection import Connection

from rps_cli.lifetime import LOOP, STOP_SIGNALS
from rps_core.errors import RpsError, Unfinished
from rps_core.tasks import side_tasks

Service = Callable[[], AbstractAsyncContextManager[object]]

GRACE = 0.5  # seconds that a child has for its goodbye; after that, its last will says it


def in_child_process(service: Service) -> AbstractAsyncContextManager[object]:
    """Start a service in a child, which ends with the returned block or with this process.

    Call it before the event loop runs. Where forking is not safe, the service runs in the block.
    """
    if sys.platform != "linux":
        return service()
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=_run_child, args=(service, theirs, ours)
    )
    # The child inherits the block: Ctrl-C is for the parent, which stops the roles in order.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    child.start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    theirs.close()

    async def fail_with_child() -> None:
        await _readable(ours)
        with suppress(EOFError):
            raise ours.recv()
        raise Unfinished("one of the processes of this command died")

    @asynccontextmanager
    async def block() -> AsyncIterator[None]:
        try:
            async with side_tasks() as start:
                start(fail_with_child())
                yield
        finally:
            ours.close()
            child.join(GRACE)
            child.kill()
            child.join()

    return block()


def _run_child(service: Service, parent: Connection, parents_end: Connection) -> None:
    async def serve() -> None:
        async with service():
            await _readable(parent)  # which means closed, even if the parent was killed

    parents_end.close()
    logging.getLogger("rps").disabled = True  # the parent sees and reports the same troubles
    with asyncio.Runner(loop_factory=LOOP) as runner:
        try:
            runner.run(serve())
        except* RpsError as errors:
            with suppress(OSError):
                parent.send(errors)


async def _readable(pipe: Connection) -> None:
    loop, ready, number = asyncio.get_running_loop(), asyncio.Event(), pipe.fileno()
    loop.add_reader(number, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(number)
