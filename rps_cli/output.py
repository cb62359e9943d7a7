"""Results go to stdout, and everything else to stderr. Neither ever holds up a role."""

import asyncio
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
from rps_core.messages import Verdict
from rps_core.text import printable

REPEAT_AFTER = 2.0  # seconds before the same line is logged again
BACKLOG = 1000  # writes that may wait for a stalled reader; later ones are dropped

log = logging.getLogger("rps")


class ClosedPipe(Exception):
    """Whoever read stdout has left, which is no error."""


class Outlet:
    """A stream behind a thread of its own, so that writing to it never blocks and never raises."""

    def __init__(self, stream: TextIO) -> None:
        self.error: OSError | None = None
        self.encoding, self.isatty, self.fileno = stream.encoding, stream.isatty, stream.fileno
        self._stream = stream
        self._thread = ThreadPoolExecutor(1)
        self._room = threading.Semaphore(BACKLOG)

    def write(self, text: str) -> int:
        if self._room.acquire(blocking=False):
            self._thread.submit(self._pass_on, text)
        return len(text)

    def flush(self) -> None:
        pass

    def emptied(self) -> Future[None]:
        return self._thread.submit(self.flush)

    def _pass_on(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            self.error = error
        finally:
            self._room.release()


@contextmanager
def outlets() -> Iterator[list[Outlet]]:
    """Put both streams behind outlets for the block, and wait for them at its end."""
    both = [Outlet(sys.stdout), Outlet(sys.stderr)]
    try:
        with redirect_stdout(both[0]), redirect_stderr(both[1]):
            yield both
    finally:
        for each in both:
            each.emptied().result()
    _check(both[0].error)


class Stderr(logging.Handler):
    """Logs plain lines. The roles of `rps play` all lose the broker together; one line says so."""

    def __init__(self) -> None:
        super().__init__()
        self._recent: dict[str, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        line, now = self.format(record), time.monotonic()
        self._recent = {key: at for key, at in self._recent.items() if now - at < REPEAT_AFTER}
        if line not in self._recent:
            self._recent[line] = now
            tell(line)


def start_logging() -> None:
    log.setLevel(logging.INFO)
    log.addHandler(Stderr())


def tell(text: str, label: str = "rps: ") -> None:
    with suppress(OSError):  # there is nowhere left to say that stderr has gone
        for line in text.splitlines():
            sys.stderr.write(f"{label}{printable(line, 2000)}\n")


def write(text: str, end: str = "\n") -> None:
    """Behind an outlet, it raises for an earlier write."""
    try:
        sys.stdout.write(text + end)
        sys.stdout.flush()
    except OSError as error:
        _check(error)
    _check(getattr(sys.stdout, "error", None))


async def write_all(text: str, end: str = "\n") -> None:
    """Write at the pace of whoever reads it, so that nothing is dropped."""
    write(text, end)
    if isinstance(sys.stdout, Outlet):
        await asyncio.wrap_future(sys.stdout.emptied())
        _check(sys.stdout.error)


def announce(text: str) -> None:
    """For a service, whose work goes on whether or not anyone reads of it."""
    try:
        write(text)
    except (ClosedPipe, BadInput):
        log.warning("stdout has gone; results are still published on the broker")


def write_verdict(verdict: Verdict, as_json: bool) -> None:
    write(verdict.model_dump_json() if as_json else summary(verdict))


def _check(error: OSError | None) -> None:
    if isinstance(error, BrokenPipeError):
        raise ClosedPipe from None
    if error:
        raise BadInput(f"cannot write to stdout: {error.strerror}") from None
