"""The true totals, by a plain sum over values written out here, without the product's code."""

import random

# line: (your points, the opponent's points)
POINTS = {
    "move": {
        "A X": (4, 4), "A Y": (8, 1), "A Z": (3, 7),
        "B X": (1, 8), "B Y": (5, 5), "B Z": (9, 2),
        "C X": (7, 3), "C Y": (2, 9), "C Z": (6, 6),
    },
    "outcome": {
        "A X": (3, 7), "A Y": (4, 4), "A Z": (8, 1),
        "B X": (1, 8), "B Y": (5, 5), "B Z": (9, 2),
        "C X": (2, 9), "C Y": (6, 6), "C Z": (7, 3),
    },
}  # fmt: skip
LINES = list(POINTS["move"])
EXAMPLE = ["A Y", "B X", "C Z"]


def random_lines(rounds, seed=0):
    return random.Random(seed).choices(LINES, k=rounds)


def codes(lines):
    return bytes(ord("1") + LINES.index(line) for line in lines)


def running(lines, interpretation):
    """(total, opponent's total, wins, draws, losses) after 0, 1, 2 ... rounds."""
    rows = [(0, 0, 0, 0, 0)]
    for line in lines:
        yours, theirs = POINTS[interpretation][line]
        total, opponent, wins, draws, losses = rows[-1]
        outcomes = wins + (yours > theirs), draws + (yours == theirs), losses + (yours < theirs)
        rows.append((total + yours, opponent + theirs, *outcomes))
    return rows


def row(totals):
    return tuple(totals[key] for key in ("total", "opponent_total", "wins", "draws", "losses"))


def assert_exact(result, lines):
    assert result["rounds"] == len(lines)
    for interpretation in POINTS:
        assert row(result[interpretation]) == running(lines, interpretation)[-1], interpretation


def true_rows(lines):
    """What `brief` gives for each row."""
    move, outcome = running(lines, "move"), running(lines, "outcome")
    return [(n, line, *move[n][:2], *outcome[n][:2]) for n, line in enumerate(lines, 1)]


def brief(row):
    """From a row as a dict, with numbers or their text."""
    keys = "move_total", "move_opponent_total", "outcome_total", "outcome_opponent_total"
    return int(row["round"]), f"{row['opponent']} {row['advice']}", *(int(row[k]) for k in keys)
