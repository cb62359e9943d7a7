"""Results go to stdout, and everything else to stderr."""

import logging
import sys
import time

from consumers.summary import summary
from rps_core.errors import BadInput
from rps_core.messages import Verdict
from rps_core.text import printable

REPEAT_AFTER = 2.0  # seconds before the same line is logged again


class ClosedPipe(Exception):
    """Whoever read stdout has left, which is no error."""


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
    log = logging.getLogger("rps")
    log.setLevel(logging.INFO)
    log.addHandler(Stderr())


def tell(text: str) -> None:
    # sys.stderr is looked up each time, because a live scoreboard replaces it.
    for line in text.splitlines():
        print(f"rps: {printable(line, 2000)}\n", end="", file=sys.stderr, flush=True)  # one write


def write(text: str, end: str = "\n") -> None:
    try:
        print(text, end=end, flush=True)
    except BrokenPipeError:
        raise ClosedPipe from None
    except OSError as error:
        raise BadInput(f"cannot write to stdout: {error.strerror}") from None


def write_verdict(verdict: Verdict, as_json: bool) -> None:
    write(verdict.model_dump_json() if as_json else summary(verdict))
