"""The standings as CSV, written so that a spreadsheet keeps every name and reason as text."""

import csv
import io
import re
from typing import Any

from rps_core.text import printable

HEADER = "rank,name,phase,move_total,outcome_total,sum,rounds,without,reason\n"
MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?"
)
# What a spreadsheet may read as a number or a formula (007, 1e5, 1-2, -A1), as a truth value, or as
# a date (MAR1). Quotes around a field do not prevent that.
NOT_READ_AS_TEXT = re.compile(rf"[^a-z_].*|true|false|({MONTH})-?\d[\d-]*", re.IGNORECASE)


def standings_line(entry: dict[str, Any]) -> str:
    """Return one entry's line. The rank and the numbers are those of the name's last result."""
    numbers = [None] * 4
    if last := entry["last_result"]:
        move, outcome = last["move"]["total"], last["outcome"]["total"]
        numbers = [move, outcome, move + outcome, last["rounds"]]
    name, without = _as_text(entry["name"]), " ".join(entry["without"])
    reason = _as_text(printable(entry["reason"] or "", limit=1000))
    line = io.StringIO()
    row = [entry["last_rank"], name, entry["phase"], *numbers, without, reason]
    csv.writer(line, lineterminator="\n").writerow(row)
    return line.getvalue()


def _as_text(text: str) -> str:
    """Put an apostrophe in front, if a spreadsheet needs one to leave this unchanged."""
    return f"'{text}" if NOT_READ_AS_TEXT.fullmatch(text) else text
