"""Writes results to stdout and everything else to stderr, without ever blocking a role.

In this module, a result is any text that a command prints for its user to keep. Losing one is an
error, whereas a log line or a frame of the scoreboard may be dropped.
"""

import asyncio
import errno
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TextIO

from rps_core.errors import BadInput
from rps_core.text import count_of, printable

REPEAT_AFTER = 2.0  # seconds before the same line is logged again
BACKLOG = 10_000  # writes that may wait for a stalled reader
DRAIN_TIMEOUT = 1.0  # seconds to wait for a stream's pending output after a signal
MAX_LINE_LENGTH = 2000  # characters of one line on stderr

log = logging.getLogger("rps")


class ClosedPipe(Exception):
    """The program that was reading stdout has exited. This is not an error."""


class BackgroundWriter:
    """Stands in for a text stream, and writes to it from a thread of its own.

    A program that stops reading our output then cannot block the event loop.
    """

    def __init__(self, stream: TextIO) -> None:
        self.error: OSError | None = None  # from the latest write that failed
        self.encoding = stream.encoding
        self.isatty = stream.isatty
        self.fileno = stream.fileno
        self._stream = stream
        # Each of these counters is changed by one thread only, so they need no lock.
        self._results_given = 0
        self._results_written = 0
        self._thread = ThreadPoolExecutor(1)
        self.drained()  # this starts the thread now, so that `write` cannot fail to start it
        self._free_slots = threading.Semaphore(BACKLOG)

    def write(self, text: str, is_result: bool = False) -> int:
        """Queue the text for the thread, and return its length.

        If `BACKLOG` writes are already waiting, the text is dropped. For a result, that raises
        `OSError`.
        """
        if is_result:
            self._results_given += 1
        if self._free_slots.acquire(blocking=False):
            self._thread.submit(self._write_through, text, is_result)
        elif is_result:
            raise OSError(errno.EAGAIN, "its reader has stalled")
        return len(text)

    def flush(self) -> None:
        """Do nothing, since the thread flushes after each write."""

    def drained(self) -> Future[None]:
        """Return a future that is done once the thread has handled all that is queued now."""
        return self._thread.submit(self.flush)

    def check_results_written(self) -> None:
        """Raise `BadInput` if any result was dropped, has failed or is still queued."""
        if lost := self._results_given - self._results_written:
            raise BadInput(f"the output is short: stdout did not take {count_of(lost, 'result')}")

    def _write_through(self, text: str, is_result: bool) -> None:
        """Write and flush the text. This runs in the writer's thread."""
        try:
            self._stream.write(text)
            self._stream.flush()
            if is_result:
                self._results_written += 1
        except OSError as error:
            self.error = error
        finally:
            self._free_slots.release()


@contextmanager
def background_output() -> Iterator[BackgroundWriter]:
    """Write stdout and stderr in the background, and drain them at the end. Yields stdout."""
    stdout, stderr = BackgroundWriter(sys.stdout), BackgroundWriter(sys.stderr)
    try:
        with redirect_stdout(stdout), redirect_stderr(stderr):
            yield stdout
    finally:
        wait([stdout.drained(), stderr.drained()])
    _raise_stdout_error(stdout.error)
    stdout.check_results_written()


def drain(stream: object) -> None:
    """Block until the stream's queued output is written, for at most `DRAIN_TIMEOUT` seconds."""
    if isinstance(stream, BackgroundWriter):
        wait([stream.drained()], DRAIN_TIMEOUT)


async def caught_up(stream: object) -> None:
    """Wait until the stream's queued output is written, without blocking the event loop."""
    if isinstance(stream, BackgroundWriter):
        await asyncio.wrap_future(stream.drained())


def can_draw_on(stream: TextIO) -> bool:
    """Whether the stream is a terminal that can move its cursor."""
    return stream.isatty() and os.environ.get("TERM", "").lower() not in ("dumb", "unknown")


class StderrHandler(logging.Handler):
    """Logs plain lines to stderr, and leaves out any that it logged in the last few seconds.

    Without that, every role of `rps play` would report the same outage.
    """

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[str, float] = {}  # by line

    def emit(self, record: logging.LogRecord) -> None:
        line = self.format(record)
        now = time.monotonic()
        self._logged_at = {
            key: at for key, at in self._logged_at.items() if now - at < REPEAT_AFTER
        }
        if line not in self._logged_at:
            self._logged_at[line] = now
            write_stderr(line)


def start_logging() -> None:
    log.setLevel(logging.INFO)
    log.addHandler(StderrHandler())


def write_stderr(text: str, label: str = "rps: ") -> None:
    """Write each line to stderr after the label, made safe for a terminal and limited in length."""
    with suppress(OSError):  # a failure of stderr cannot be reported anywhere
        for line in text.splitlines():
            sys.stderr.write(f"{label}{printable(line, MAX_LINE_LENGTH)}\n")


def write(text: str, end: str = "\n") -> None:
    """Write a result to stdout.

    It raises `ClosedPipe` if the reader has exited, and `BadInput` for any other failure. With a
    `BackgroundWriter`, a failure may be raised only by a later write.
    """
    try:
        if isinstance(sys.stdout, BackgroundWriter):
            sys.stdout.write(text + end, is_result=True)
        else:
            print(text, end=end, file=sys.stdout, flush=True)
    except OSError as error:
        _raise_stdout_error(error)
    _raise_stdout_error(getattr(sys.stdout, "error", None))


async def write_all(text: str, end: str = "\n") -> None:
    """Write to stdout and wait for the reader (backpressure), so that nothing is dropped."""
    write(text, end)
    await caught_up(sys.stdout)
    _raise_stdout_error(getattr(sys.stdout, "error", None))


def announce(text: str) -> None:
    """Write a service's result to stdout, and only log a warning if that fails.

    The service keeps working, and reports the lost results when it ends.
    """
    try:
        write(text)
    except (ClosedPipe, BadInput):
        log.warning("cannot write to stdout; results are still published on the broker")


def _raise_stdout_error(error: OSError | None) -> None:
    """Raise `ClosedPipe` or `BadInput` for an error from stdout. Do nothing if there is none."""
    # Windows reports a closed pipe as an invalid argument.
    is_closed_on_windows = sys.platform == "win32" and error and error.errno == errno.EINVAL
    if isinstance(error, BrokenPipeError) or is_closed_on_windows:
        raise ClosedPipe from None
    if error:
        raise BadInput(f"cannot write to stdout: {error.strerror}") from None
