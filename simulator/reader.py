"""Reads a guide as people save them. It skips nothing silently, and explains what it refuses."""

import logging
import re
import sys
from typing import IO

from rps_core.errors import BadInput
from rps_core.text import printable
from simulator.guide import Guide
from simulator.lines import EXPECTED, Line, read_line
from simulator.source import Unreadable, blocks

HEADER_LINES = 10  # of text, above the first round
FAULTS_SHOWN = 5
FAULTS_COUNTED = 100_000  # reading stops here, so that endless junk ends

NUMBERS = re.compile(r"[-+0-9\s.,;]+")
LAYOUT = bytes.maketrans(b"ABCabcXYZxyz", b"AAAAAAXXXXXX")
ROW = bytes.maketrans(b"ABCabc", b"147147")  # the code of A X, B X and C X
COLUMN = bytes.maketrans(b"XYZxyz", bytes([0, 1, 2, 0, 1, 2]))

log = logging.getLogger("rps")


def load(path: str) -> Guide:
    """The guide in a file, or on stdin if the path is `-`."""
    label = "stdin" if path == "-" else printable(path)
    try:
        if path != "-":
            with open(path, "rb") as file:
                return read(file, label)
        if sys.stdin is None:
            raise BadInput("stdin is closed")
        if sys.stdin.isatty():
            log.info("type the guide, and end it with Ctrl-D")
        return read(sys.stdin.buffer, label)
    except OSError as error:
        raise BadInput(f"cannot read the guide {label}: {error.strerror}") from None


def read(stream: IO[bytes], label: str) -> Guide:
    reading = Reading()
    try:
        for block in blocks(stream):
            reading.add(block)
            if reading.fault_count >= FAULTS_COUNTED:
                break
    except Unreadable as why:
        raise BadInput(f"{label}: {why}") from None
    if problems := reading.problems():
        raise BadInput("\n".join(f"{label}: {problem}" for problem in problems))
    for number, text in reading.headers:
        log.warning("%s: line %d: skipped %s as a title or header", label, number, _quote(text))
    if reading.numbered:
        log.warning("%s: took the leading numbers for row numbers, and skipped them", label)
    return Guide(reading.codes)


class Reading:
    """What has been found so far."""

    def __init__(self) -> None:
        self.codes = bytearray()
        self.headers: list[tuple[int, str]] = []
        self.numbered = False
        self.fault_count = 0
        self._faults: list[tuple[int, str, str]] = []
        self._lines = 0

    def add(self, block: str) -> None:
        """Take a block of lines, by the quickest way that applies."""
        if uniform := _read_uniform(block):
            self.codes += uniform.code
            self.numbered |= uniform.numbered
            self._lines += block.count("\n")
            return
        if not block:
            return
        texts = block.removesuffix("\n").split("\n")
        lines = {text: read_line(text) for text in set(texts)}
        self.numbered |= any(line.numbered for line in lines.values())
        if any(line.fault for line in lines.values()):
            for number, text in enumerate(texts, self._lines + 1):
                self._add_line(number, text, lines[text], cut_off=not block.endswith("\n"))
        else:
            self.codes += b"".join([lines[text].code for text in texts])
        self._lines += len(texts)

    def _add_line(self, number: int, text: str, line: Line, cut_off: bool) -> None:
        if line.fault is None:
            self.codes += line.code
        elif line.may_be_header and not self.codes and len(self.headers) < HEADER_LINES:
            self.headers.append((number, text))
        else:
            self.fault_count += 1
            if len(self._faults) < FAULTS_SHOWN:
                cut_off &= line.fault.startswith("column 2 is missing")
                self._faults.append(
                    (number, text, "the last line is cut off; " * cut_off + line.fault)
                )

    def problems(self) -> list[str]:
        faults, hidden = self._faults, self.fault_count - len(self._faults)
        strays = sorted([(number, text, EXPECTED) for number, text in self.headers] + faults)
        if not self.codes and not strays:
            return ["no rounds: the guide is empty"]
        if not self.codes and all(NUMBERS.fullmatch(text) for _, text, _ in strays):
            number, text, _ = strays[0]
            return [f"not a guide: it holds numbers (line {number}: {_quote(text)}); {EXPECTED}"]
        if not self.codes and (not faults or len(self.headers) == HEADER_LINES):
            number, text, _ = strays[0]
            return [f"no rounds: line {number}: found {_quote(text)}: {EXPECTED}"]
        problems = [f"line {number}: found {_quote(text)}: {why}" for number, text, why in faults]
        if hidden:
            at_least = "at least " if self.fault_count >= FAULTS_COUNTED else ""
            problems.append(f"and {at_least}{hidden:,} more bad line{'s' * (hidden > 1)}")
        return problems


def _read_uniform(block: str) -> Line | None:
    """All the codes at once, if the lines are good and differ in nothing but their letters."""
    data = block.encode()
    width, layout = data.find(b"\n") + 1, data.translate(LAYOUT)
    if not width or layout != layout[:width] * (len(data) // width):
        return None
    first = read_line(data[: width - 1].decode())
    if not first.code:
        return None if first.fault else first
    rows = data[layout.index(b"A") :: width].translate(ROW)
    columns = data[layout.index(b"X") :: width].translate(COLUMN)
    # Adding two long numbers adds them byte by byte, since no byte's sum carries.
    codes = (int.from_bytes(rows) + int.from_bytes(columns)).to_bytes(len(rows))
    return Line(codes, first.numbered)


def _quote(text: str) -> str:
    return f"'{printable(text, 60)}'"
