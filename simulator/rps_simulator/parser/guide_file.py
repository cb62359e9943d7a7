"""Reads a guide from a file or stream. It reports what it skips, and explains what it refuses."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rps_core.errors import BadInput
from rps_core.text import printable
from rps_simulator.guide import Guide
from rps_simulator.parser.guide_parser import FAULTS_COUNTED, GuideParser
from rps_simulator.parser.source import Unreadable, blocks

SLOW_PIPE = 2.0  # seconds before telling the user that we are waiting for the end of a pipe

log = logging.getLogger("rps")


def load(path: str) -> Guide:
    """Read a guide from a file, or from stdin if the path is `-`."""
    label = "stdin" if path == "-" else printable(path)
    if "\0" in path:
        raise BadInput(f"cannot read the guide {label}: a path cannot hold a null character")
    try:
        if path != "-":
            with _note_if_slow(label, Path(path).is_fifo()), open(path, "rb") as file:
                return read(file, label)
        if sys.stdin is None:
            raise BadInput("stdin is closed")
        if sys.stdin.isatty():
            keys = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
            log.info("type the guide, and end it with %s", keys)
        with _note_if_slow(label, not sys.stdin.seekable() and not sys.stdin.isatty()):
            return read(sys.stdin.buffer, label)
    except OSError as error:
        raise BadInput(f"cannot read the guide {label}: {error.strerror}") from None


def read(stream: IO[bytes], label: str, note: Callable[[str], None] = log.warning) -> Guide:
    """Read a guide from a stream. If it is valid, `note` gets each thing skipped or assumed."""
    parser = GuideParser()
    try:
        for block in blocks(stream):
            parser.add(block)
            if parser.fault_count >= FAULTS_COUNTED:
                break
    except Unreadable as error:
        raise BadInput(f"{label}: {error}") from None
    if problems := parser.problems():
        raise BadInput("\n".join(f"{label}: {problem}" for problem in problems))
    for remark in parser.notes():
        note(f"{label}: {remark}")
    return Guide(parser.codes)


@contextmanager
def _note_if_slow(label: str, is_pipe: bool) -> Iterator[None]:
    """Explain the wait if the block takes long. With `tail -f`, it would never end."""
    if not is_pipe:
        yield
        return
    note = f"still reading {label}: a guide is read to its end before play starts"
    timer = threading.Timer(SLOW_PIPE, log.info, ["%s", note])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()  # the command forks next, which is safe only without other threads
