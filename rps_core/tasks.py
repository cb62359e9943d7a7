"""Background work: tasks with an owner, threads, and the errors that they raise."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

from rps_core.errors import BadInput, RpsError

LIMIT_HINT = "check the limit on processes (ulimit -u, or the container's pids limit)"

Value = TypeVar("Value")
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


def in_thread(function: Callable[[], Value]) -> Future[Value]:
    """Call it in a new thread, which neither waits for asyncio's pool nor delays an exit."""
    outcome: Future[Value] = Future()
    outcome.set_running_or_notify_cancel()  # so that only the thread can end it

    def call() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=call, name="rps", daemon=True).start()
    return outcome
