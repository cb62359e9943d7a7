"""Reads a guide from a file or stream. It reports what it skips, and explains what it refuses."""

import io
import json
import logging
import re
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
from rps_simulator.parser.lines import LINE_LIMIT

SIZE_LIMIT = 256 * 2**20  # bytes
BLOCK = 2**16  # characters that are parsed at a time
SLOW_PIPE = 2.0  # seconds before telling the user that we are waiting for the end of a pipe

# The first bytes of files that users give by mistake, and what to tell them.
NOT_TEXT = {
    b"PK\x03\x04": "a workbook or another zip file; save the two columns as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file; save the two columns as CSV",
    b"\x1f\x8b": "a gzip file; unpack it first",
    b"%PDF": "a PDF file",
    b"{\\rtf": "rich text; save it as plain text",
}
# This matches the page that a download gives to someone who is not logged in. It skips comments.
LOGIN_PAGE = re.compile(r"(?i)(^|[\r\n])[^#\r\n]*(<!doctype html|<html|please log in)")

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
        is_pipe = not sys.stdin.seekable() and not sys.stdin.isatty()
        with _note_if_slow(label, is_pipe):
            return read(sys.stdin.buffer, label)
    except OSError as error:
        raise BadInput(f"cannot read the guide {label}: {error.strerror}") from None


def read(stream: IO[bytes], label: str, note: Callable[[str], None] = log.warning) -> Guide:
    """Read a guide from a stream. If it is valid, `note` gets each thing skipped or assumed."""
    # Measure the input first, or it could be parsed for a minute before it is refused.
    data = stream.read(SIZE_LIMIT + 1)
    if len(data) > SIZE_LIMIT:
        raise BadInput(f"{label}: larger than the limit of {SIZE_LIMIT // 2**20} MiB")
    parser = GuideParser()
    for block in _blocks(data, label):
        parser.add(block)
        # A block without a line end is the last, or ends in a line that is over the limit.
        if parser.fault_count >= FAULTS_COUNTED or not block.endswith("\n"):
            break
    if problems := parser.problems():
        raise BadInput("\n".join(f"{label}: {problem}" for problem in problems))
    for remark in parser.notes():
        note(f"{label}: {remark}")
    return Guide(parser.codes)


def _blocks(data: bytes, label: str) -> Iterator[str]:
    """Yield the text in blocks of whole lines, which end in LF."""
    for start, kind in NOT_TEXT.items():
        if data.startswith(start):
            raise BadInput(f"{label}: not a guide: it is {kind}")
    encoding = json.detect_encoding(data)  # it tells UTF-8, UTF-16 and UTF-32 apart in any text
    # A file in Windows-1252 is read as UTF-8. "surrogateescape" keeps each invalid byte, so that
    # `lines.py` can still tell its no-break space from an accented letter.
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    if LOGIN_PAGE.search(data[:1000].decode(encoding, errors)):
        raise BadInput(f"{label}: not a guide: it is a web page; did the download need a login?")
    with io.TextIOWrapper(io.BytesIO(data), encoding, errors) as text:
        while block := text.read(BLOCK) + text.readline(LINE_LIMIT + 1):
            if "\0" in block:
                raise BadInput(f"{label}: not a guide: it is a binary file")
            yield block


@contextmanager
def _note_if_slow(label: str, is_pipe: bool) -> Iterator[None]:
    """Tell the user why nothing is happening, if reading a pipe in this block takes long.

    A pipe from `tail -f`, for example, never ends.
    """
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
