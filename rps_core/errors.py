"""The errors that users see as one message, each with its exit code. Any other is a bug."""

from collections.abc import Iterator
from contextlib import contextmanager

LIMIT_HINT = "check the limit on processes (ulimit -u, or the container's pids limit)"


class RpsError(Exception):
    """A problem outside the program. The message names the cause."""

    exit_code: int


class BadInput(RpsError):
    """A guide, option or variable cannot be used."""

    exit_code = 2


class NoConnection(RpsError):
    """The broker stayed out of reach, or refused us."""

    exit_code = 3


class Unfinished(RpsError):
    """The tournament has no result: it was stopped, it stalled, or it is not playing."""

    exit_code = 4


class NameInUse(RpsError):
    """A live producer holds the tournament's name."""

    exit_code = 5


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
