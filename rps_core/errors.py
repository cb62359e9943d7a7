"""The errors that users see as one message, each with its exit code.

Any other exception is a bug, and keeps its traceback.
"""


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
    """The tournament's name is held by a live producer, or by another guide's run or result."""

    exit_code = 5


class Unconfirmed(NoConnection):
    """The broker did not answer in time, but what was already sent to it may have arrived."""
