"""What one line of a guide says: a round, nothing, or something that needs explaining."""

import re
from typing import NamedTuple

from rps_core.rules import ADVICE, CODES, OPPONENTS
from simulator.source import LINE_LIMIT

# Cells end at spaces, separators and quotes; also at a BOM or zero-width space that came with
# pasted text, and at the end-of-file mark of DOS.
CELL = re.compile("[^\\s,;\"'\ufeff\u200b\x1a]+")
ROW_NUMBER = re.compile(r"[0-9]+[.:)]?")
WORD = re.compile(r"[^\W_]+")
EXPECTED = "expected A, B or C, then X, Y or Z"


class Line(NamedTuple):
    code: bytes = b""  # empty unless the line is a round
    numbered: bool = False
    fault: str | None = None
    may_be_header: bool = False


def read_line(text: str) -> Line:
    if len(text) > LINE_LIMIT:
        return Line(fault=f"the line is longer than the limit of {LINE_LIMIT:,} characters")
    cells = CELL.findall(text.partition("#")[0].upper())
    if not cells:
        return Line()
    numbered = False
    while len(cells) > 1 and ROW_NUMBER.fullmatch(cells[0]):
        cells, numbered = cells[1:], True
    if len(cells[0]) == 2 and not cells[0].isdigit():  # no separator
        letters = (*cells[0], *cells[1:])
    else:
        letters = tuple(cells)
    if code := CODES.get(letters):
        return Line(code, numbered)
    return Line(fault=_fault(letters), may_be_header=not _resembles_round(text, letters))


def _fault(letters: tuple[str, ...]) -> str:
    first, *rest = letters
    if letters[:2] in CODES:
        return f"a third column; {EXPECTED}, and nothing more"
    if letters[1::-1] in CODES:
        return f"the columns are swapped; {EXPECTED}"
    if first in OPPONENTS:
        return "column 2 must be X, Y or Z" if rest else "column 2 is missing; expected X, Y or Z"
    if first in ADVICE and not rest:
        return "column 1 is missing; expected A, B or C"
    if len(rest) == 1 and rest[0] in ADVICE:
        return "column 1 must be A, B or C" + ("" if first.isascii() else f", not {first[:9]!a}")
    return EXPECTED


def _resembles_round(text: str, letters: tuple[str, ...]) -> bool:
    """Whether this could be a mistyped round, which must never pass for a header."""
    words = WORD.findall(text.partition("#")[0].upper())
    if words in ([], ["0", "1"]):  # a rule such as ---, or a data frame's default column names
        return False
    if len(words) > 1 and words[0].isdigit():
        words = words[1:]
    characters = "".join(words)
    return (
        letters[:2] in CODES
        or len(characters) <= 2
        or (len(characters) == 3 and not set(characters).isdisjoint(OPPONENTS + ADVICE))
        or all(len(word) == 1 for word in words)
        or (len(words) == 2 and (words[0] in OPPONENTS or words[1] in ADVICE))
        or (len(words) > 2 and words[0] in OPPONENTS and len(words[1]) == 1)
    )
