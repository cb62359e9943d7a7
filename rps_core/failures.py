"""Turns a failure from deep inside a program into the one `RpsError` that its user should see."""

from collections.abc import Iterator
from contextlib import contextmanager

from rps_core.errors import BadInput, RpsError

LIMIT_HINT = "check the limit on processes (ulimit -u, or the container's pids limit)"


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
