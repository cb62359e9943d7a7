"""The work that the Python peers share: the same round message, and the same two sums."""

import sys
import time
from pathlib import Path

from pydantic import BaseModel

LINES = [opponent + advice for opponent in "ABC" for advice in "XYZ"]
POINTS = {
    "move": dict(zip(LINES, [4, 8, 3, 1, 5, 9, 7, 2, 6], strict=True)),
    "outcome": dict(zip(LINES, [3, 4, 8, 1, 5, 9, 2, 6, 7], strict=True)),
}
BATCH = 50


class Round(BaseModel):
    run: str = "0123456789ab"
    round: int
    opponent: str
    advice: str
    checksum: int = 1234567890
    sent_at: float


def arguments() -> tuple[int, list[str]]:
    """The broker's port, and the guide's lines."""
    return int(sys.argv[1]), Path(sys.argv[2]).read_text().splitlines()


def message(lines: list[str], index: int) -> Round:
    line = lines[index]
    return Round(round=index + 1, opponent=line[0], advice=line[2], sent_at=time.time())


def batches(lines: list[str]) -> list[range]:
    return [range(start, min(start + BATCH, len(lines))) for start in range(0, len(lines), BATCH)]
