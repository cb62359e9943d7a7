"""Writes results to stdout and everything else to stderr, without ever blocking a role."""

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

log = logging.getLogger("rps")


class ClosedPipe(Exception):
    """The program that was reading stdout has exited. This is not an error."""


class BackgroundWriter:
    """Writes to a stream from its own thread, so that a stalled reader blocks nobody."""

    def __init__(self, stream: TextIO) -> None:
        self.error: OSError | None = None
        self.encoding, self.isatty, self.fileno = stream.encoding, stream.isatty, stream.fileno
        self._stream = stream
        self._results = self._results_written = 0  # one thread counts each
        self._thread = ThreadPoolExecutor(1)
        self.drained()  # this starts the thread now, so that `write` cannot fail to start it
        self._free_slots = threading.Semaphore(BACKLOG)

    def write(self, text: str, is_result: bool = False) -> int:
        """Beyond the backlog, a log line or a drawing is dropped, and a result raises."""
        self._results += is_result
        if self._free_slots.acquire(blocking=False):
            self._thread.submit(self._write_through, text, is_result)
        elif is_result:
            raise OSError(errno.EAGAIN, "its reader has stalled")
        return len(text)

    def flush(self) -> None:
        pass

    def drained(self) -> Future[None]:
        return self._thread.submit(self.flush)

    def check_results_written(self) -> None:
        if lost := self._results - self._results_written:
            raise BadInput(f"the output is short: stdout did not take {count_of(lost, 'result')}")

    def _write_through(self, text: str, is_result: bool) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
            self._results_written += is_result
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
    """Block, but not for long, until the stream's pending output is written."""
    if isinstance(stream, BackgroundWriter):
        wait([stream.drained()], DRAIN_TIMEOUT)


async def caught_up(stream: object) -> None:
    if isinstance(stream, BackgroundWriter):
        await asyncio.wrap_future(stream.drained())


def can_draw_on(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM", "").lower() not in ("dumb", "unknown")


class StderrHandler(logging.Handler):
    """Logs plain lines without repeats, since all roles of `rps play` report the same outage."""

    def __init__(self) -> None:
        super().__init__()
        self._recent: dict[str, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        line, now = self.format(record), time.monotonic()
        self._recent = {key: at for key, at in self._recent.items() if now - at < REPEAT_AFTER}
        if line not in self._recent:
            self._recent[line] = now
            write_stderr(line)


def start_logging() -> None:
    log.setLevel(logging.INFO)
    log.addHandler(StderrHandler())


def write_stderr(text: str, label: str = "rps: ") -> None:
    with suppress(OSError):  # a failure of stderr cannot be reported anywhere
        for line in text.splitlines():
            sys.stderr.write(f"{label}{printable(line, 2000)}\n")


def write(text: str, end: str = "\n") -> None:
    """Write a result to stdout. With a `BackgroundWriter`, an error is raised by the next write."""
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
    """Write a service's output. If that fails the service keeps working, and fails at its end."""
    try:
        write(text)
    except (ClosedPipe, BadInput):
        log.warning("cannot write to stdout; results are still published on the broker")


def _raise_stdout_error(error: OSError | None) -> None:
    is_closed_on_windows = sys.platform == "win32" and error and error.errno == errno.EINVAL
    if isinstance(error, BrokenPipeError) or is_closed_on_windows:
        raise ClosedPipe from None
    if error:
        raise BadInput(f"cannot write to stdout: {error.strerror}") from None
