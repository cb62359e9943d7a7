"""The entry point: runs a command, and turns its errors into a message and an exit code."""

import gc
import logging
import os
import sys
from collections.abc import Sequence

from rps_core.errors import RpsError
from rps_core.tasks import plain_errors

GC_THRESHOLD = 20_000  # new objects between collections; at 700, each batch of rounds causes one
OPEN_FILES = 10_240  # the most that macOS grants


def main() -> None:
    try:
        _fill_closed_streams()
        _allow_many_connections()
        _import_quickly()
        gc.set_threshold(GC_THRESHOLD)
        code = run_command(sys.argv[1:])
    except KeyboardInterrupt:  # Ctrl-C before the command has installed its signal handlers
        code = 130
    # All output was flushed as it was written, but at exit Python would retry a failed write.
    for number in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), number)
    sys.exit(code)


def run_command(arguments: Sequence[str]) -> int:
    """Run `rps` with these arguments, and return its exit code."""
    from rps_cli.commands import app
    from rps_cli.output import ClosedPipe, write_stderr

    code = 0
    try:
        with plain_errors():
            try:
                app(arguments, prog_name="rps")
            except* SystemExit as exits:
                code = getattr(exits.exceptions[0], "code", 1)
            except* ClosedPipe:
                pass
    except RpsError as error:
        write_stderr(str(error))
        code = error.exit_code
    return code


def _fill_closed_streams() -> None:
    """Open closed standard streams on /dev/null, or a socket would get their number and output."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    sys.stdout = sys.stdout or os.fdopen(number, "w", closefd=False)
    sys.stderr = sys.stderr or os.fdopen(number, "w", closefd=False)


def _allow_many_connections() -> None:
    """Each client of a server is an open file, and the usual limit on those is 256 or 1,024."""

    def shorten(record: logging.LogRecord) -> bool:
        """At the limit, asyncio would log hundreds of tracebacks a second."""
        if is_full := record.getMessage().startswith("socket.accept() out of system resource"):
            logging.getLogger("rps").warning("new clients wait: too many open files (ulimit -n)")
        return not is_full

    logging.getLogger("asyncio").addFilter(shorten)
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


def _import_quickly() -> None:
    """Importing is most of a short command's time, so leave out the work that it does not need."""
    # Otherwise pydantic searches every installed package for plug-ins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    gc.disable()  # importing creates many objects and almost no garbage
    import rps_cli.commands  # noqa: F401

    gc.freeze()
    gc.enable()
