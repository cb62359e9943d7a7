"""Reads a guide as people save them. It skips nothing silently, and explains what it refuses."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from typing import IO

from rps_core.errors import BadInput
from rps_core.text import printable
from simulator.guide import Guide
from simulator.parser.lines import EXPECTED, FENCE, Line, read_line
from simulator.parser.source import Unreadable, blocks

HEADER_LINES = 10  # of text, above the first round; as many again after a Markdown fence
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


def read(stream: IO[bytes], label: str, note: Callable[[str], None] = log.warning) -> Guide:
    """The guide in a stream. If it is good, `note` is told of all that was skipped or assumed."""
    reading = GuideParser()
    try:
        for block in blocks(stream):
            reading.add(block)
            if reading.fault_count >= FAULTS_COUNTED:
                break
    except Unreadable as why:
        raise BadInput(f"{label}: {why}") from None
    if problems := reading.problems():
        raise BadInput("\n".join(f"{label}: {problem}" for problem in problems))
    for remark in reading.notes():
        note(f"{label}: {remark}")
    return Guide(reading.codes)


class GuideParser:
    """What has been found so far."""

    def __init__(self) -> None:
        self.codes = bytearray()
        self.fault_count = 0
        self._faults: list[tuple[int, str, str]] = []
        self._skipped: list[tuple[int, str]] = []
        self._firsts: dict[Line, tuple[int, str]] = {}  # where each kind of round was first seen
        self._fence_ended = False
        self._lines = 0

    def add(self, block: str) -> None:
        """Take a block of lines, by the quickest way that applies."""
        first = read_line(block.partition("\n")[0])
        if first in self._firsts and not self._fence_ended and (codes := _uniform(block, first)):
            self.codes += codes
            self._lines += block.count("\n")
            return
        texts = block.removesuffix("\n").split("\n") if block else []
        lines = {text: read_line(text) for text in set(texts)}
        if self._fence_ended or any(line not in self._firsts for line in lines.values()):
            for number, text in enumerate(texts, self._lines + 1):
                self._add_line(number, text, lines[text], cut_off=not block.endswith("\n"))
        else:
            self.codes += b"".join([lines[text].code for text in texts])
        self._lines += len(texts)

    def _add_line(self, number: int, text: str, line: Line, cut_off: bool) -> None:
        if line.code and self._fence_ended:  # it may be an example, or another guide
            line = Line(fault="a round after the end of the Markdown fence")
        if line.fault is None:
            self.codes += line.code
            self._firsts.setdefault(line, (number, text))
            return
        if self.codes and line.may_be_header and FENCE.match(text):
            self._fence_ended = True
        room = HEADER_LINES * (2 if self._fence_ended else 0 if self.codes else 1)
        if line.may_be_header and len(self._skipped) < room:
            self._skipped.append((number, text))
            return
        self.fault_count += 1
        if len(self._faults) < FAULTS_SHOWN:
            cut_off &= line.fault.startswith("column 2 is missing")
            self._faults.append((number, text, "the last line is cut off; " * cut_off + line.fault))

    def notes(self) -> Iterator[str]:
        start = min(number for line, (number, _) in self._firsts.items() if line.code)
        for number, text in self._skipped:
            kind = "a title or header" if number < start else "text below the guide"
            kind = "a Markdown fence" if FENCE.match(text) else kind
            yield f"line {number}: skipped {_quote(text)} as {kind}"
        if any(line.numbered for line in self._firsts):
            yield "took the leading numbers for row numbers, and skipped them"
        if any(line.swapped for line in self._firsts):
            yield "the columns are swapped on every row: took A, B and C for the opponent's shapes"
        if any(line.wide for line in self._firsts):
            yield "skipped the further columns, which hold no round's letters"

    def _mixtures(self) -> Iterator[tuple[int, str, str]]:
        """Swapped or further columns are a table's layout only if every row has them."""
        rounds = {line: place for line, place in self._firsts.items() if line.code}
        swapped = [place for line, place in rounds.items() if line.swapped]
        in_order = [place for line, place in rounds.items() if not line.swapped]
        wide = [place for line, place in rounds.items() if line.wide]
        narrow = [place for line, place in rounds.items() if line.wide is False]
        if swapped and in_order:
            yield *swapped[0], f"the columns are swapped, unlike in line {in_order[0][0]}"
        if wide and narrow:
            yield *wide[0], f"a third column, which line {narrow[0][0]} does not have"

    def problems(self) -> list[str]:
        faults = sorted([*self._faults, *self._mixtures()])
        hidden = self.fault_count - len(self._faults)
        strays = sorted([(number, text, EXPECTED) for number, text in self._skipped] + faults)
        if not self.codes and not strays:
            return ["no rounds: the guide is empty"]
        if not self.codes and all(NUMBERS.fullmatch(text) for _, text, _ in strays):
            number, text, _ = strays[0]
            return [f"not a guide: it holds numbers (line {number}: {_quote(text)}); {EXPECTED}"]
        if not self.codes and (not faults or len(self._skipped) == HEADER_LINES):
            number, text, _ = strays[0]
            return [f"no rounds: line {number}: found {_quote(text)}: {EXPECTED}"]
        problems = [f"line {number}: found {_quote(text)}: {why}" for number, text, why in faults]
        if hidden:
            at_least = "at least " if self.fault_count >= FAULTS_COUNTED else ""
            problems.append(f"and {at_least}{hidden:,} more bad line{'s' * (hidden > 1)}")
        return problems


def _uniform(block: str, first: Line) -> bytes | None:
    """All the codes at once, if the lines are good and differ in nothing but their letters."""
    data = block.encode(errors="surrogateescape")
    width, layout = data.find(b"\n") + 1, data.translate(LAYOUT)
    if not first.code or not width or layout != layout[:width] * (len(data) // width):
        return None
    rows = data[layout.index(b"A") :: width].translate(ROW)
    columns = data[layout.index(b"X") :: width].translate(COLUMN)
    # Adding two long numbers adds them byte by byte, since no byte's sum carries.
    return (int.from_bytes(rows) + int.from_bytes(columns)).to_bytes(len(rows))


def _quote(text: str) -> str:
    shown = text.encode(errors="surrogateescape").decode(errors="replace")
    return f"'{printable(shown, 60)}'"
