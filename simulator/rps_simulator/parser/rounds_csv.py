"""Reads the CSV of `rps rounds` and `rps score --rounds`, also after a spreadsheet saved it.

Only the columns `opponent` and `advice` make the guide. The `round` column must count up from 1,
so that rows that were filtered, sorted or written with `--from` do not pass for the whole guide.
"""

import csv
import re
from typing import Any, Self

from rps_core.protocol.rules import CODES
from rps_core.text import printable
from rps_simulator.parser.lines import EXPECTED, FENCE, LINE_LIMIT, Line, read_line

NEEDED = {"round", "opponent", "advice"}
# A guide from elsewhere may have the three names above, and any numbering. It has none of these.
OUR_COLUMNS = {"run", "move_total", "outcome_total"}
# A spreadsheet may write 1234 as "1,234", "1 234" or "1234.00".
NUMBER_FORMAT = re.compile(r"[.,]0{1,2}$|[.,'\s\udca0](?=\d{3})")
TO_USE_ANYWAY = "to use the rows as they are, keep only the opponent and advice columns"


class RoundsCsv:
    """Parses the rows below the header, which must be given in order."""

    def __init__(self, columns: list[str], delimiter: str) -> None:
        self._delimiter = delimiter
        self._width = max(index for index, name in enumerate(columns) if name) + 1
        self._round = columns.index("round")
        self._letters = columns.index("opponent"), columns.index("advice")
        self._last_round = 0

    @classmethod
    def from_header(cls, text: str) -> Self | None:
        """Return a parser if this line is the header of such a CSV."""
        if len(text) <= LINE_LIMIT and "advice" in text.lower():
            for delimiter in ",;\t":
                columns = [cell.lower() for cell in _cells(text, delimiter)]
                if NEEDED.issubset(columns) and OUR_COLUMNS.intersection(columns):
                    return cls(columns, delimiter)
        return None

    def read_row(self, text: str) -> Line:
        if len(text) > LINE_LIMIT or text.lstrip().startswith("#") or FENCE.match(text):
            return read_line(text)
        cells = _cells(text, self._delimiter)
        if not any(cells):
            return Line()
        expected = self._last_round = self._last_round + 1
        if len(cells) < self._width:
            return Line(fault=f"the row is cut off: it has {len(cells)} of {self._width} columns")
        number = NUMBER_FORMAT.sub("", cells[self._round])
        if not number.isdecimal() or len(number) > 15:
            shown = printable(cells[self._round], 20)
            return Line(fault=f"expected round {expected:,}, not '{shown}'")
        if int(number) != expected:
            self._last_round = int(number)  # so that one gap is reported once
            found = f"expected round {expected:,}, not {int(number):,}"
            return Line(fault=f"{found}, so this is not one whole run; {TO_USE_ANYWAY}")
        letters: tuple[Any, ...] = tuple(cells[index].upper() for index in self._letters)
        code = CODES.get(letters)
        return Line(code) if code else Line(fault=f"in opponent and advice, {EXPECTED}")

    def note(self) -> str:
        """A file that ends after a whole row cannot be told from a whole guide, so say so."""
        return (
            f"took the opponent and advice columns up to round {self._last_round:,}; "
            "if the run or the file was cut short, that is only part of the guide"
        )


def _cells(text: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter), [])]
