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
    """Yield a function that starts a background task. The tasks are cancelled when the block ends.

    If one of them raises, the block is cancelled and raises an exception group.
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
    """Yield each exception in a nested group, with `BadInput` for a thread that could not start."""
    if isinstance(failure, ExceptionGroup):
        for member in failure.exceptions:
            yield from _flatten(member)
    elif failure.args == ("can't start new thread",):  # Python has no class for this error
        yield BadInput(f"cannot start a thread; {LIMIT_HINT}")
    else:
        yield failure


def in_thread(function: Callable[[], Value]) -> Future[Value]:
    """Call the function in a new daemon thread, and return a future for its value.

    Unlike `asyncio.to_thread`, it never waits for a free worker, and never delays an exit.
    """
    outcome: Future[Value] = Future()
    outcome.set_running_or_notify_cancel()  # a running future cannot be cancelled

    def call() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=call, name="rps", daemon=True).start()
    return outcome
