"""Turns a file or stdin into blocks of whole lines of text, within the limits."""

import codecs
import io
import json
from collections import deque
from collections.abc import Iterator
from typing import IO

SIZE_LIMIT = 256 * 2**20  # bytes
LINE_LIMIT = 4096  # characters
BLOCK = 2**16
HEAD = 64 * BLOCK  # bytes that are parsed as they arrive: a million rounds of a plain guide

NOT_TEXT = {
    b"PK\x03\x04": "a workbook or another zip file; save the two columns as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file; save the two columns as CSV",
    b"\x1f\x8b": "a gzip file; unpack it first",
    b"%PDF": "a PDF file",
    b"{\\rtf": "rich text; save it as plain text",
}
# What a download gives to someone who is not logged in.
LOGIN_PAGES = ("<!doctype html", "<html", "please log in")


class Unreadable(Exception):
    """The input is not a guide at all, so no single line is to blame."""


def blocks(stream: IO[bytes]) -> Iterator[str]:
    """Yield blocks of lines that end in LF. A last line without one is a block of its own.

    Reading stops in a line that is over the limit, and the part that was read is yielded last.
    A byte that is not UTF-8 becomes a surrogate, so that the parser can tell a Windows no-break
    space from a garbled letter.
    """
    chunks = _chunks(stream)
    data = next(chunks)
    for start, kind in NOT_TEXT.items():
        if data.startswith(start):
            raise Unreadable(f"not a guide: it is {kind}")
    encoding = json.detect_encoding(data)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
    first, rest = True, ""
    while True:
        last = len(data) < BLOCK
        text = rest + decoder.decode(data, final=last)
        if "\0" in text:
            raise Unreadable("not a guide: it is a binary file")
        if first and _is_login_page(text):
            raise Unreadable("not a guide: it is a web page; did the download need a login?")
        whole, newline, rest = text.rpartition("\n")
        yield whole + newline
        if last or len(rest) > LINE_LIMIT:
            yield rest
            return
        first, data = False, next(chunks)


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the bytes a block at a time. A short block is the last.

    Everything after the first `HEAD` bytes is buffered and checked against the size limit before it
    is yielded. Otherwise an oversized input could be parsed for a minute before it is refused.
    """
    for _ in range(HEAD // BLOCK):
        yield stream.read(BLOCK)
    tail: deque[bytes] = deque()
    while data := stream.read(BLOCK):
        if HEAD + len(tail) * BLOCK + len(data) > SIZE_LIMIT:
            raise Unreadable(f"larger than the limit of {SIZE_LIMIT // 2**20} MiB")
        tail.append(data)
    while tail:
        yield tail.popleft()
    yield b""


def _is_login_page(text: str) -> bool:
    lines = text[:1000].lower().splitlines()
    return any(mark in line.partition("#")[0] for line in lines for mark in LOGIN_PAGES)
