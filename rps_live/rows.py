"""Rounds with their running scores: as rows, and as lines of CSV or JSON."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from rps_core.protocol import rules
from rps_core.protocol.rules import LETTERS, PLAYS, Codes, RunningTotals


class Row(NamedTuple):
    """One scored round, under both interpretations. The totals include it."""

    run: str
    round: int
    opponent: rules.Opponent
    advice: rules.Advice
    move_total: int
    outcome_total: int
    move_shape: rules.Shape
    move_result: rules.Outcome
    move_points: int
    move_opponent_total: int
    outcome_shape: rules.Shape
    outcome_result: rules.Outcome
    outcome_points: int
    outcome_opponent_total: int
    rounds: int  # the guide's length, which shows whether any rows are missing at the end


def rows_after(before: RunningTotals, run: str, rounds: int, codes: Codes) -> Iterator[Row]:
    """The rows of these rounds, which follow round `before.round`."""
    move_total, move_opponent_total = before.move.total, before.move.opponent_total
    outcome_total, outcome_opponent_total = before.outcome.total, before.outcome.opponent_total
    moves, outcomes = PLAYS["move"], PLAYS["outcome"]
    for number, code in enumerate(codes, before.round + 1):
        (opponent, advice), move, outcome = LETTERS[code], moves[code], outcomes[code]
        move_total += move.points
        move_opponent_total += move.opponent_points
        outcome_total += outcome.points
        outcome_opponent_total += outcome.opponent_points
        yield Row(
            run,
            number,
            opponent,
            advice,
            move_total,
            outcome_total,
            move.shape,
            move.outcome,
            move.points,
            move_opponent_total,
            outcome.shape,
            outcome.outcome,
            outcome.points,
            outcome_opponent_total,
            rounds,
        )


class Table:
    """Rows as CSV or JSON lines. No value needs escaping, so a template is enough, and fast."""

    BLOCK = 2000  # rounds in one piece of text

    def __init__(self, as_json: bool, with_run: bool = True) -> None:
        self._skip = 0 if with_run else 1
        fields = Row._fields[self._skip :]
        if as_json:
            slots = {each: "%s" if Row.__annotations__[each] is int else '"%s"' for each in fields}
            self._template = "{" + ",".join(f'"{each}":{slots[each]}' for each in fields) + "}\n"
        else:
            self._template = ",".join(["%s"] * len(fields)) + "\n"
        self.header = "" if as_json else ",".join(fields) + "\n"

    def lines(self, rows: Iterable[Row]) -> str:
        template, skip = self._template, self._skip
        return "".join([template % row[skip:] for row in rows])

    def blocks(self, run: str, rounds: int, codes: Codes) -> Iterator[str]:
        """The header and the rows of these rounds, from round 1."""
        yield self.header
        rows = rows_after(RunningTotals(), run, rounds, codes)
        while block := self.lines(islice(rows, self.BLOCK)):
            yield block
