"""Runs a command's coroutine until it ends or a signal stops it, and owns its side tasks."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from rps_cli.loop import EventLoop

Work = Coroutine[Any, Any, object]
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run(work: Work, *, service: bool = False) -> None:
    """Ctrl-C and SIGTERM cancel the work. That is a service's normal end, so it exits with 0."""
    gc.freeze()  # what was imported lasts to the end, so no collection need walk it
    with asyncio.Runner(loop_factory=EventLoop) as runner:
        caught = runner.run(_until_signal(work))
        if caught is not None:
            # A thread may be stuck connecting to a dead host, and a plain exit would wait for it.
            os._exit(0 if service else 128 + caught)


async def _until_signal(work: Work) -> int | None:
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
    caught: list[int] = []

    def stop(number: int, *_: object) -> None:
        caught.append(number)
        loop.call_soon_threadsafe(task.cancel)

    for number in STOP_SIGNALS:
        if sys.platform == "win32":
            signal.signal(number, stop)
        else:
            loop.add_signal_handler(number, stop, number)
    with suppress(asyncio.CancelledError):
        await task
    return caught[0] if task.cancelled() and caught else None


@asynccontextmanager
async def side_tasks() -> AsyncIterator[Callable[[Work], None]]:
    """Yield a function that starts work, which is cancelled when the block ends.

    If that work fails, so does the block.
    """
    tasks: list[asyncio.Task[object]] = []
    async with asyncio.TaskGroup() as group:
        yield lambda work: tasks.append(group.create_task(work))
        for task in tasks:
            task.cancel()
