"""Writes results to stdout and everything else to stderr, without ever blocking a role."""

import asyncio
import errno
import logging
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TextIO

from rps_cli.summary import summary
from rps_core.errors import BadInput
from rps_core.protocol.messages import Verdict
from rps_core.text import printable

REPEAT_AFTER = 2.0  # seconds before the same line is logged again
BACKLOG = 1000  # writes that may wait for a stalled reader; later ones are dropped

log = logging.getLogger("rps")


class ClosedPipe(Exception):
    """The program that was reading stdout has exited. This is not an error."""


class BackgroundWriter:
    """Writes to a stream from its own thread, so that `write` never blocks and never raises."""

    def __init__(self, stream: TextIO) -> None:
        self.error: OSError | None = None
        self.encoding, self.isatty, self.fileno = stream.encoding, stream.isatty, stream.fileno
        self._stream = stream
        self._thread = ThreadPoolExecutor(1)
        self.drained()  # this starts the thread now, so that `write` cannot fail to start it
        self._free_slots = threading.Semaphore(BACKLOG)

    def write(self, text: str) -> int:
        if self._free_slots.acquire(blocking=False):
            self._thread.submit(self._write_through, text)
        return len(text)

    def flush(self) -> None:
        pass

    def drained(self) -> Future[None]:
        return self._thread.submit(self.flush)

    def _write_through(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            self.error = error
        finally:
            self._free_slots.release()


@contextmanager
def background_output() -> Iterator[list[BackgroundWriter]]:
    """Write stdout and stderr in the background during the block, and drain them at its end."""
    writers = [BackgroundWriter(sys.stdout), BackgroundWriter(sys.stderr)]
    try:
        with redirect_stdout(writers[0]), redirect_stderr(writers[1]):
            yield writers
    finally:
        for each in writers:
            each.drained().result()
    _raise_stdout_error(writers[0].error)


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
    """Write to stdout. With a `BackgroundWriter`, an error is raised by the next write."""
    try:
        sys.stdout.write(text + end)
        sys.stdout.flush()
    except OSError as error:
        _raise_stdout_error(error)
    _raise_stdout_error(getattr(sys.stdout, "error", None))


async def write_all(text: str, end: str = "\n") -> None:
    """Write to stdout and wait for the reader (backpressure), so that nothing is dropped."""
    write(text, end)
    if isinstance(sys.stdout, BackgroundWriter):
        await asyncio.wrap_future(sys.stdout.drained())
        _raise_stdout_error(sys.stdout.error)


def announce(text: str) -> None:
    """Write a service's output. The service keeps working if stdout is closed."""
    try:
        write(text)
    except (ClosedPipe, BadInput):
        log.warning("cannot write to stdout; results are still published on the broker")


def write_verdict(verdict: Verdict, as_json: bool) -> None:
    write(verdict.model_dump_json() if as_json else summary(verdict))


def _raise_stdout_error(error: OSError | None) -> None:
    is_closed_on_windows = sys.platform == "win32" and error and error.errno == errno.EINVAL
    if isinstance(error, BrokenPipeError) or is_closed_on_windows:
        raise ClosedPipe from None
    if error:
        raise BadInput(f"cannot write to stdout: {error.strerror}") from None
