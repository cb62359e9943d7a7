"""Reads the CSV of `rps rounds` and `rps score --rounds`, also after a spreadsheet saved it.

Only the columns `opponent` and `advice` make the guide. So that rows that were filtered, sorted or
cut short do not pass for the whole guide, `round` must count from 1 up to the guide's length.
That length is in the column `rounds`, if the file has it.
"""

import csv
import re
from typing import Any, Self

from rps_core.protocol.rules import CODES
from rps_simulator.parser.lines import EXPECTED, FENCE, LINE_LIMIT, Line, quote, read_line

NEEDED = {"round", "opponent", "advice"}
# A guide from elsewhere may have the three names above, and any numbering. It has none of these.
OUR_COLUMNS = {"run", "rounds", "move_total", "outcome_total"}
# A spreadsheet may write 1234 as "1,234", "1 234" or "1234.00".
NUMBER_FORMAT = re.compile(r"[.,]0{1,2}$|[.,'\s\udca0](?=\d{3})")
TO_USE_ANYWAY = "to score its whole rows anyway, keep only their opponent and advice columns"


class RoundsCsv:
    """Parses the rows below the header. Give it every row, in the file's order."""

    def __init__(self, columns: list[str], delimiter: str) -> None:
        self._delimiter = delimiter
        # A row must reach the last column that has a name.
        self._width = max(index for index, name in enumerate(columns) if name) + 1
        self._round_column = columns.index("round")
        self._letter_columns = columns.index("opponent"), columns.index("advice")
        self._length_column = columns.index("rounds") if "rounds" in columns else None
        self._last_round = 0
        # The guide's length, or 0 if it is unknown. It is taken from the first row, since a file
        # that is cut short can end in the middle of this number.
        self._length = 0

    @classmethod
    def from_header(cls, text: str) -> Self | None:
        """Return a parser if this line is the header of such a CSV."""
        if len(text) <= LINE_LIMIT and "advice" in text.lower():
            for delimiter in ",;\t":
                columns = [cell.lower() for cell in _cells(text, delimiter)]
                if NEEDED.issubset(columns) and OUR_COLUMNS.intersection(columns):
                    return cls(columns, delimiter)
        return None

    def read_row(self, text: str, has_line_end: bool) -> Line:
        """Parse the next row. It is a fault if the row is cut off or out of sequence."""
        if len(text) > LINE_LIMIT or text.lstrip().startswith("#") or FENCE.match(text):
            return read_line(text)
        cells = _cells(text, self._delimiter)
        if not any(cells):
            return Line()
        self._last_round += 1
        expected = self._last_round
        if len(cells) < self._width:
            return _not_whole(f"the row is cut off: it has {len(cells)} of {self._width} columns")
        number = _number(cells[self._round_column])
        if number != expected:
            self._last_round = number or expected  # so that one gap is reported once
            return _not_whole(f"expected round {expected}, not {quote(cells[self._round_column])}")
        if self._length_column is not None:
            length = _number(cells[self._length_column])
            self._length = self._length or length
            # A first row without a line end may be cut off, and no other row can show that.
            if not length or length != self._length or (number == 1 and not has_line_end):
                return _not_whole("the number in the column rounds may be cut off, or was changed")
        letters: tuple[Any, ...] = tuple(cells[index].upper() for index in self._letter_columns)
        code = CODES.get(letters)
        return Line(code) if code else Line(fault=f"in opponent and advice, {EXPECTED}")

    def problems(self) -> list[str]:
        """Return what is wrong with the file as a whole, once every row is read without a fault."""
        if self._length in (0, self._last_round):
            return []
        found = f"it ends at round {self._last_round:,}, but its guide has {self._length:,}"
        return [f"{found}; {TO_USE_ANYWAY}"]

    def note(self) -> str:
        """Return the remark that tells the user which part of the file was taken for the guide."""
        doubt = "; if the run or the file was cut short, that is only part of the guide"
        taken = f"took the opponent and advice columns up to round {self._last_round:,}"
        return taken if self._length else taken + doubt


def _not_whole(cause: str) -> Line:
    """Return the fault for a row which shows that the file may not hold the whole guide."""
    return Line(fault=f"{cause}; {TO_USE_ANYWAY}")


def _number(cell: str) -> int:
    """Return the cell's whole number, or 0 if it holds none."""
    digits = NUMBER_FORMAT.sub("", cell)
    return int(digits) if digits.isdecimal() else 0


def _cells(text: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter), [])]
