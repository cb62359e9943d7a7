"""Background tasks with an owner, the errors that they raise, and waiting without polling."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from rps_core.errors import BadInput, RpsError

LIMIT_HINT = "check the limit on processes (ulimit -u, or the container's pids limit)"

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


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise the first `RpsError` of an exception group by itself, so that `except` can catch it.

    A thread that the system refuses to start becomes an `RpsError` too. Any other exception is a
    bug, so a group that holds one is raised unchanged.
    """
    try:
        yield
    except (ExceptionGroup, RuntimeError) as failure:
        errors = list(_flatten(failure))
        if all(isinstance(error, RpsError) for error in errors):
            raise errors[0] from None
        raise


def _flatten(failure: Exception) -> Iterator[Exception]:
    if isinstance(failure, ExceptionGroup):
        for member in failure.exceptions:
            yield from _flatten(member)
    elif failure.args == ("can't start new thread",):  # Python has no class for this error
        yield BadInput(f"cannot start a thread; {LIMIT_HINT}")
    else:
        yield failure


class Waiters:
    """Tasks that wait for a condition on some state. Whoever changes the state calls `notify`."""

    def __init__(self) -> None:
        self._waiting: dict[asyncio.Future[None], Callable[[], object]] = {}

    async def wait_until(self, condition: Callable[[], object], timeout: float = math.inf) -> bool:
        """Return True as soon as the condition holds, or False after `timeout` seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(None if timeout == math.inf else timeout):
                while not condition():  # another waiter may have run first, and changed the state
                    woken = asyncio.get_running_loop().create_future()
                    self._waiting[woken] = condition
                    try:
                        await woken
                    finally:
                        del self._waiting[woken]
        return bool(condition())

    def notify(self) -> None:
        for woken, condition in self._waiting.items():
            if not woken.done() and condition():
                woken.set_result(None)
