"""Both totals of a clean guide, by a plain line-by-line loop."""

import json
import sys

LINES = [f"{opponent} {advice}\n" for opponent in "ABC" for advice in "XYZ"]
MOVE = dict(zip(LINES, [4, 8, 3, 1, 5, 9, 7, 2, 6], strict=True))
OUTCOME = dict(zip(LINES, [3, 4, 8, 1, 5, 9, 2, 6, 7], strict=True))


def main() -> None:
    move = outcome = 0
    with open(sys.argv[1]) as file:
        for line in file:
            move += MOVE[line]
            outcome += OUTCOME[line]
    print(json.dumps({"move": {"total": move}, "outcome": {"total": outcome}}))


main()
