"""The game: what each of the nine possible rounds is worth under each interpretation."""

import zlib
from itertools import product
from typing import Literal, assert_never, get_args

from rps_core.protocol.model import Count, Model

Opponent = Literal["A", "B", "C"]
Advice = Literal["X", "Y", "Z"]
Shape = Literal["rock", "paper", "scissors"]
Outcome = Literal["loss", "draw", "win"]
# There are exactly two interpretations. Results, rows and topics name each of them, so a third
# would be a change of the wire format.
Interpretation = Literal["move", "outcome"]
Winner = Literal["you", "opponent", "draw"]

OPPONENTS: tuple[Opponent, ...] = get_args(Opponent)
ADVICE: tuple[Advice, ...] = get_args(Advice)
INTERPRETATIONS: tuple[Interpretation, ...] = get_args(Interpretation)
SHAPES: tuple[Shape, ...] = get_args(Shape)  # each beats the one before it
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

MOST_POINTS = 9  # in one round: 3 for scissors, and 6 for a win

# A round is stored as one byte, its code: the digit 1 for A X, 2 for A Y, ... 9 for C Z.
Codes = bytes | bytearray
LETTERS = dict(zip(b"123456789", product(OPPONENTS, ADVICE), strict=True))
CODES = {letters: bytes([code]) for code, letters in LETTERS.items()}


class Play(Model):
    """One round, with its shapes resolved and scored."""

    shape: Shape
    opponent_shape: Shape
    outcome: Outcome
    points: Count
    opponent_points: Count


class Totals(Model):
    """Your points and the opponent's, and your wins, draws and losses."""

    total: Count
    opponent_total: Count
    wins: Count
    draws: Count
    losses: Count


class Final(Totals):
    """The totals after the last round."""

    winner: Winner


def _resolve(interpretation: Interpretation, opponent: Opponent, advice: Advice) -> Play:
    """Return the shapes, the outcome and the points of one round.

    It computes with indexes into `SHAPES` and `OUTCOMES`. A shape is worth 1, 2 or 3 points, and an
    outcome 0, 3 or 6.
    """
    theirs, column = OPPONENTS.index(opponent), ADVICE.index(advice)
    match interpretation:
        case "move":  # X, Y and Z are your shape
            yours = column
        case "outcome":  # X, Y and Z ask for the shape before theirs, the same, or the one after
            yours = (theirs + column - 1) % 3
        case _:
            assert_never(interpretation)
    outcome = (yours - theirs + 1) % 3
    their_outcome = 2 - outcome
    return Play(
        shape=SHAPES[yours],
        opponent_shape=SHAPES[theirs],
        outcome=OUTCOMES[outcome],
        points=yours + 1 + 3 * outcome,
        opponent_points=theirs + 1 + 3 * their_outcome,
    )


# Every possible round, by interpretation and then by code.
PLAYS = {
    interpretation: {code: _resolve(interpretation, *letters) for code, letters in LETTERS.items()}
    for interpretation in INTERPRETATIONS
}
NOTHING = Totals(total=0, opponent_total=0, wins=0, draws=0, losses=0)


def add_up(codes: Codes, interpretation: Interpretation, before: Totals = NOTHING) -> Totals:
    """Return the totals after adding these rounds to `before`."""
    total, opponent_total = before.total, before.opponent_total
    outcomes = {"win": before.wins, "draw": before.draws, "loss": before.losses}
    for code, play in PLAYS[interpretation].items():
        times = codes.count(code)
        total += times * play.points
        opponent_total += times * play.opponent_points
        outcomes[play.outcome] += times
    return Totals(
        total=total,
        opponent_total=opponent_total,
        wins=outcomes["win"],
        draws=outcomes["draw"],
        losses=outcomes["loss"],
    )


class RunningTotals(Model):
    """The totals under both interpretations after `round` rounds."""

    round: Count = 0
    move: Totals = NOTHING
    outcome: Totals = NOTHING

    def after(self, codes: Codes) -> "RunningTotals":
        """Return the totals after these further rounds."""
        move, outcome = add_up(codes, "move", self.move), add_up(codes, "outcome", self.outcome)
        return RunningTotals(round=self.round + len(codes), move=move, outcome=outcome)


def declare_winner(totals: Totals) -> Final:
    """Return these totals together with their winner, who is the one with more points."""
    winner: Winner
    if totals.total > totals.opponent_total:
        winner = "you"
    elif totals.total < totals.opponent_total:
        winner = "opponent"
    else:
        winner = "draw"
    return Final(winner=winner, **totals.model_dump(include=set(Totals.model_fields)))


def checksum(codes: Codes, before: int = 0) -> int:
    """Return the running checksum after these rounds, given the one before them."""
    return zlib.crc32(codes, before)
