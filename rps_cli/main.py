"""The entry point: runs a command, and turns its errors into a message and an exit code."""

import os
import sys
from typing import NoReturn

from rps_core.errors import RpsError


def main() -> None:
    try:
        _run_command()
    except KeyboardInterrupt:  # before any command is there to take it
        sys.exit(130)


def _run_command() -> NoReturn:
    from rps_cli.commands import app
    from rps_cli.output import ClosedPipe, tell

    code = 0
    try:
        app(prog_name="rps")
    except* ClosedPipe:
        pass
    except* RpsError as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        assert isinstance(error, RpsError)
        tell(str(error))
        code = error.exit_code
    # Everything was flushed as it was written, but Python would retry what stdout refused.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(code)
