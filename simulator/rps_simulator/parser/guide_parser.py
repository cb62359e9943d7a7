"""Collects a guide's rounds from its lines, with the notes and errors that the user should see.

`lines.py` reads one line by itself. This module applies the rules that need the whole file: text
may be skipped only above the first round or below a Markdown fence, and swapped or extra columns
are accepted only if every row has them.

A guide can have millions of lines but has few distinct ones, so `GuideParser.add` reads each
distinct line of a block once. It goes line by line only if the block holds something new.
"""

import functools
import re
from collections.abc import Iterator

from rps_core.text import count_of
from rps_simulator.parser.lines import EXPECTED, FENCE, Line, quote, read_line
from rps_simulator.parser.rounds_csv import RoundsCsv

HEADER_LINES = 10  # lines of text allowed above the first round, and again after a Markdown fence
FAULTS_SHOWN = 5  # bad lines that an error quotes
FAULTS_COUNTED = 100_000  # reading stops after this many bad lines, in case the input is endless

NUMBERS = re.compile(r"[-+0-9\s.,;]+")
LAYOUT = bytes.maketrans(b"ABCabcXYZxyz", b"AAAAAAXXXXXX")  # hides which letters a line has
# A round's code is the sum of these two: the code of A X, B X or C X, plus 0, 1 or 2.
OPPONENT_CODE = bytes.maketrans(b"ABCabc", b"147147")
ADVICE_OFFSET = bytes.maketrans(b"XYZxyz", bytes([0, 1, 2, 0, 1, 2]))


class GuideParser:
    """Parses a guide's text into the codes of its rounds.

    Call `add` with each block of text. `codes` is the guide if `problems` is then empty.
    """

    def __init__(self) -> None:
        self.codes = bytearray()
        self.fault_count = 0
        self._faults: list[tuple[int, str, str]] = []  # each line's number, text and fault
        self._skipped: list[tuple[int, str]] = []  # each line's number and text
        # For each distinct valid `Line`, the number and text of the first line that gave it.
        self._first_seen: dict[Line, tuple[int, str]] = {}
        self._fence_ended = False  # whether a Markdown fence has come after the rounds
        self._csv: RoundsCsv | None = None  # set by the header that `rps rounds` writes
        self._line_count = 0

    def add(self, block: str) -> None:
        """Parse a block of lines by the fastest of three methods that applies to it.

        1. If all lines are rounds in one known layout, the block is converted as a whole.
        2. If every line parses to a `Line` that was seen before, their codes are just joined.
        3. Otherwise each line is added by itself, since its position may matter.
        """
        line_by_line = self._fence_ended or self._csv is not None
        first = read_line(block.partition("\n")[0])
        if (
            not line_by_line
            and first in self._first_seen
            and (codes := _uniform_codes(block, first))
        ):
            self.codes += codes
            self._line_count += block.count("\n")
            return
        texts = block.removesuffix("\n").split("\n")
        read = functools.cache(read_line)
        if line_by_line or any(read(text) not in self._first_seen for text in set(texts)):
            unended_line = None if block.endswith("\n") else self._line_count + len(texts)
            for number, text in enumerate(texts, self._line_count + 1):
                if self._csv and not self._fence_ended:
                    line = self._csv.read_row(text, has_line_end=number != unended_line)
                elif not self.codes and (csv := RoundsCsv.from_header(text)):
                    self._csv, line = csv, Line()
                else:
                    line = read(text)
                self._add_line(number, text, line, cut_off=number == unended_line)
        else:
            self.codes += b"".join([read(text).code for text in texts])
        self._line_count += len(texts)

    def _add_line(self, number: int, text: str, line: Line, cut_off: bool) -> None:
        """Add a line as a round or a blank, skip it as text, or record its fault.

        `cut_off` says that the line has no line end.
        """
        if line.code and self._fence_ended:  # it may be an example, or another guide
            line = Line(fault="a round after the end of the Markdown fence")
        if line.fault is None:
            self.codes += line.code
            self._first_seen.setdefault(line, (number, text))
            return
        if self.codes and line.may_be_header and FENCE.match(text):
            self._fence_ended = True
        if self._fence_ended:
            skip_limit = 2 * HEADER_LINES  # the count includes the lines above the guide
        elif self.codes:
            skip_limit = 0  # no text may come between rounds
        else:
            skip_limit = HEADER_LINES
        if line.may_be_header and len(self._skipped) < skip_limit:
            self._skipped.append((number, text))
            return
        self.fault_count += 1
        if len(self._faults) < FAULTS_SHOWN:
            fault = line.fault
            if cut_off and fault.startswith("column 2 is missing"):
                fault = f"the last line is cut off; {fault}"
            self._faults.append((number, text, fault))

    def notes(self) -> Iterator[str]:
        """Yield a remark for each thing that was skipped or assumed in a valid guide."""
        start = min(number for line, (number, _) in self._first_seen.items() if line.code)
        for number, text in self._skipped:
            if FENCE.match(text):
                kind = "a Markdown fence"
            elif number < start:
                kind = "a title or header"
            else:
                kind = "text below the guide"
            yield f"line {number}: skipped {quote(text)} as {kind}"
        if self._csv:
            yield self._csv.note()
        if any(line.numbered for line in self._first_seen):
            yield "took the leading numbers for row numbers, and skipped them"
        if any(line.swapped for line in self._first_seen):
            yield "the columns are swapped on every row: took A, B and C for the opponent's shapes"
        if any(line.wide for line in self._first_seen):
            yield "skipped the further columns, which hold no round's letters"

    def _mixed_layouts(self) -> Iterator[tuple[int, str, str]]:
        """Yield a fault for swapped columns, and for extra ones, if only some rows have them."""
        rounds = {line: place for line, place in self._first_seen.items() if line.code}
        swapped = [place for line, place in rounds.items() if line.swapped]
        in_order = [place for line, place in rounds.items() if not line.swapped]
        wide = [place for line, place in rounds.items() if line.wide]
        narrow = [place for line, place in rounds.items() if line.wide is False]
        if swapped and in_order:
            yield *swapped[0], f"the columns are swapped, unlike in line {in_order[0][0]}"
        if wide and narrow:
            yield *wide[0], f"a third column, which line {narrow[0][0]} does not have"

    def problems(self) -> list[str]:
        """Return the reasons why the text is not a valid guide, or an empty list if it is one."""
        faults = sorted([*self._faults, *self._mixed_layouts()])
        has_bad_csv_rows = self._csv is not None and bool(faults)
        if not self.codes and not has_bad_csv_rows:
            # Where the text seems not to be a guide at all, one message replaces the faults.
            skipped = [(number, text, EXPECTED) for number, text in self._skipped]
            non_rounds = sorted(skipped + faults)
            if not non_rounds:
                return ["no rounds: the guide is empty"]
            number, text, _ = non_rounds[0]
            if all(NUMBERS.fullmatch(each) for _, each, _ in non_rounds):
                return [f"not a guide: it holds numbers (line {number}: {quote(text)}); {EXPECTED}"]
            if not faults or len(self._skipped) == HEADER_LINES:
                return [f"no rounds: line {number}: found {quote(text)}: {EXPECTED}"]
        problems = [f"line {number}: found {quote(text)}: {why}" for number, text, why in faults]
        if hidden := self.fault_count - len(self._faults):
            at_least = "at least " if self.fault_count >= FAULTS_COUNTED else ""
            problems.append(f"and {at_least}{count_of(hidden, 'more bad line')}")
        if self._csv and not problems:
            return self._csv.problems()
        return problems


def _uniform_codes(block: str, first: Line) -> bytes | None:
    """Return a whole block's codes, or None unless its rounds differ only in their letters.

    `first` is the block's first line. Since all lines then have one width, a slice with that step
    takes one column from every line.
    """
    data = block.encode(errors="surrogateescape")
    width = data.find(b"\n") + 1
    layout = data.translate(LAYOUT)
    if not first.code or not width or layout != layout[:width] * (len(data) // width):
        return None
    opponents = data[layout.index(b"A") :: width].translate(OPPONENT_CODE)
    advice = data[layout.index(b"X") :: width].translate(ADVICE_OFFSET)
    # Adding two long numbers adds them byte by byte, since no byte's sum carries.
    return (int.from_bytes(opponents) + int.from_bytes(advice)).to_bytes(len(advice))
