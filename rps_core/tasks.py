"""Gives tasks an owner, and waits for what they bring about."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

Work = Coroutine[Any, Any, object]
Start = Callable[[Work], asyncio.Task[object]]


@asynccontextmanager
async def side_tasks() -> AsyncIterator[Start]:
    """Yield a function that starts work, which is cancelled when the block ends.

    If that work fails, so does the block.
    """
    tasks: set[asyncio.Task[object]] = set()

    def start(work: Work) -> asyncio.Task[object]:
        tasks.add(task := group.create_task(work))
        task.add_done_callback(tasks.discard)
        return task

    async with asyncio.TaskGroup() as group:
        yield start
        for task in tasks:
            task.cancel()


async def comes_true(condition: Callable[[], object], within: float) -> bool:
    """Whether it does in so many seconds. A role calls nobody, so its state has to be looked at."""
    deadline = time.monotonic() + within
    while not condition():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(0.01)
    return True
