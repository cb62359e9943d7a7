"""The entry point: runs a command, and turns its errors into a message and an exit code."""

import os
import sys
from typing import NoReturn

from rps_core.errors import RpsError


def main() -> None:
    try:
        _fill_closed_streams()
        _run_command()
    except KeyboardInterrupt:  # Ctrl-C before the command has installed its signal handlers
        sys.exit(130)


def _fill_closed_streams() -> None:
    """Open closed standard streams on /dev/null, or a socket would get their number and output."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    sys.stdout = sys.stdout or os.fdopen(number, "w", closefd=False)
    sys.stderr = sys.stderr or os.fdopen(number, "w", closefd=False)


def _run_command() -> NoReturn:
    from rps_cli.commands import app
    from rps_cli.output import ClosedPipe, write_stderr

    code: int | str | None = 0
    try:
        app(prog_name="rps")
    except* SystemExit as exits:
        code = getattr(exits.exceptions[0], "code", 1)
    except* ClosedPipe:
        pass
    except* RpsError as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        assert isinstance(error, RpsError)
        write_stderr(str(error))
        code = error.exit_code
    # Everything was flushed as it was written, but Python would retry what a stream refused.
    for number in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), number)
    sys.exit(code)
