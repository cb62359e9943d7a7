"""The entry point: runs a command, and turns its errors into a message and an exit code."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence

from rps_core.errors import RpsError
from rps_core.tasks import plain_errors

# The garbage collector runs after this many new objects. At Python's default of 700, it would run
# for each batch of rounds.
GC_THRESHOLD = 20_000
OPEN_FILES = 10_240  # the limit on open files that we ask for; macOS grants no more
STDOUT_FD = 1
STDERR_FD = 2


def main() -> None:
    """Set the process up, run the command in `sys.argv`, and exit with its code."""
    try:
        _fill_closed_streams()
        _allow_many_connections()
        _import_quickly()
        gc.set_threshold(GC_THRESHOLD)
        code = run_command(sys.argv[1:])
    except KeyboardInterrupt:  # Ctrl-C before the command has installed its signal handlers
        code = 128 + signal.SIGINT.value
    # All output was flushed as it was written, but at exit Python would retry a failed write.
    # Sending both streams to /dev/null keeps it from reporting that failure again.
    for descriptor in (STDOUT_FD, STDERR_FD):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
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
    """Open any closed standard stream on /dev/null.

    Otherwise the next socket would get that stream's file descriptor, and with it our output.
    """
    # `os.open` takes the lowest free descriptor, so this loop fills each closed one of 0, 1 and 2.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= STDERR_FD:
        pass
    # Python sets a stream to None if it was closed when the process started.
    sys.stdout = sys.stdout or os.fdopen(descriptor, "w", closefd=False)
    sys.stderr = sys.stderr or os.fdopen(descriptor, "w", closefd=False)


def _allow_many_connections() -> None:
    """Raise the limit on open files, and log one short line if a server still reaches it.

    Each client of a server is an open file, and the usual limit is only 256 or 1,024.
    """

    def shorten(record: logging.LogRecord) -> bool:
        """Replace asyncio's tracebacks at the limit, hundreds a second, with one warning."""
        if is_full := record.getMessage().startswith("socket.accept() out of system resource"):
            logging.getLogger("rps").warning("new clients wait: too many open files (ulimit -n)")
        return not is_full

    logging.getLogger("asyncio").addFilter(shorten)
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


def _import_quickly() -> None:
    """Import the commands without needless work, since importing is most of a short command."""
    # Otherwise pydantic searches every installed package for plug-ins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    gc.disable()  # importing creates many objects and almost no garbage
    import rps_cli.commands  # noqa: F401

    gc.freeze()
    gc.enable()
