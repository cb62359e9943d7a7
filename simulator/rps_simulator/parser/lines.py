"""Parses one line of a guide into a round, a blank line, or a fault with its explanation."""

import re
from typing import NamedTuple

from rps_core.protocol.rules import ADVICE, CODES, OPPONENTS
from rps_core.text import printable

LINE_LIMIT = 4096  # characters

# Cells end at spaces, separators and quotes; also at a BOM or zero-width space that came with
# pasted text, at the end-of-file mark of DOS, and at the no-break space of Windows-1252.
CELL = re.compile("[^\\s,;\"'\ufeff\u200b\x1a\udca0]+")
ROW_NUMBER = re.compile(r"[0-9]+[.:)]?")
LETTER = "(?:[^\\W\\d_]|[\udcc0-\udcff])"  # includes the accented letters of Windows-1252
WORD = re.compile(rf"(?:{LETTER}|\d)+")
ROUND_LETTERS = re.compile(rf"(?<!{LETTER})[ABCXYZ]+(?!{LETTER})")  # a word of only these letters
# A round, in either order, anywhere in a line. A capital after a small letter starts a new word.
HELD_ROUND = re.compile(
    rf"(?:(?<!{LETTER})|(?<=[a-z])(?=[A-Z]))"
    rf"(?i:[ABC][\W_]*[XYZ]|[XYZ][\W_]*[ABC])(?!{LETTER})"
)
# The English word "by" before a name, as in "Guide by Ann". It must not be read as the round B Y.
BYLINE = re.compile(r"(?i)\bby:? +[^\W\d]|(?<=\w )by\W+[^\W\d]")
FENCE = re.compile(r"\W*(```|~~~)\s*\w*\s*$")  # the start or end of a Markdown code block
EXPECTED = "expected A, B or C, then X, Y or Z"


class Line(NamedTuple):
    """What one line of text holds. With neither a code nor a fault, it is blank or a comment."""

    code: bytes = b""  # empty unless the line is a round
    numbered: bool = False  # it starts with a row number
    swapped: bool = False  # the advice comes before the opponent's shape
    wide: bool | None = None  # it has extra columns; None if it has them but they are empty
    fault: str | None = None  # why it is neither a round nor blank
    may_be_header: bool = False  # despite the fault, it is safe to skip as a title or header


def read_line(text: str) -> Line:
    """Parse one line, without regard to the lines around it."""
    if len(text) > LINE_LIMIT:
        return Line(fault=f"the line is longer than the limit of {LINE_LIMIT:,} characters")
    content = text.partition("#")[0].upper()
    cells = CELL.findall(content)
    if not cells:
        return Line()
    numbered = False
    while len(cells) > 1 and ROW_NUMBER.fullmatch(cells[0]):
        cells, numbered = cells[1:], True
    if len(cells[0]) == 2 and not cells[0].isdigit():  # the letters have no separator, as in "AY"
        letters = (*cells[0], *cells[1:])
    else:
        letters = tuple(cells)
    swapped = letters[0] in ADVICE
    code = CODES.get(letters[1::-1] if swapped else letters[:2])  # [1::-1] reverses the first two
    if code and len(letters) == 2:
        has_empty_column = content.endswith((",", ";", "\t"))
        return Line(code, numbered, swapped, None if has_empty_column else False)
    # Further columns are skipped only if they cannot be part of a round.
    if code and not ROUND_LETTERS.search(" ".join(letters[2:])) and not BYLINE.match(text.strip()):
        return Line(code, numbered, swapped, wide=True)
    return Line(fault=_fault(letters), may_be_header=not code and not _resembles_round(text))


def quote(text: str) -> str:
    """Return the text in quotes for a message, shortened and safe for a terminal."""
    shown = text.encode(errors="surrogateescape").decode(errors="replace")
    return f"'{printable(shown, 60)}'"


def _fault(letters: tuple[str, ...]) -> str:
    """Return what is wrong with a line that has these cells and is not a round."""
    first, *rest = letters
    if letters[:2] in CODES or letters[1::-1] in CODES:
        return f"a third column; {EXPECTED}, and no more of these letters"
    if first in OPPONENTS:
        return "column 2 must be X, Y or Z" if rest else "column 2 is missing; expected X, Y or Z"
    if first in ADVICE and not rest:
        return "column 1 is missing; expected A, B or C"
    if len(rest) == 1 and rest[0] in ADVICE:
        # A letter of another alphabet can look like A, B or C, so its escape code is shown.
        return "column 1 must be A, B or C" + ("" if first.isascii() else f", not {first[:9]!a}")
    return f"{EXPECTED}, alone on the line"


def _resembles_round(text: str) -> bool:
    """Whether the line holds a round or may be a mistyped one. Such a line is never skipped."""
    # Only "# " starts a comment here, since pasted source code such as r#"A Y holds a round.
    if HELD_ROUND.search(BYLINE.sub("word", text.partition("# ")[0])):
        return True
    if FENCE.match(text):
        return False
    words = WORD.findall(text.partition("#")[0].upper())
    if words in ([], ["0", "1"]):  # a rule such as ---, or a data frame's default column names
        return False
    if len(words) > 1 and words[0].isdigit():
        words = words[1:]  # the first is a row number
    characters = "".join(words)
    return (
        # It is as short as a round: "D Q".
        len(characters) <= 2
        # It has one character too many, and a round's letter: "AA Q".
        or (len(characters) == 3 and not set(characters).isdisjoint(OPPONENTS + ADVICE))
        # It has only single characters: "D E F G".
        or all(len(word) == 1 for word in words)
        # One of its two columns is right: "A rock".
        or (len(words) == 2 and (words[0] in OPPONENTS or words[1] in ADVICE))
        # It begins like a round, and has more after that: "A Q first round".
        or (len(words) > 2 and words[0] in OPPONENTS and len(words[1]) == 1)
    )
