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
    """Yield a row for each round in `codes`, continuing from the totals `before` them.

    `run` and `rounds`, the guide's length, are copied into every row.
    """
    move_total = before.move.total
    move_opponent_total = before.move.opponent_total
    outcome_total = before.outcome.total
    outcome_opponent_total = before.outcome.opponent_total
    move_plays = PLAYS["move"]
    outcome_plays = PLAYS["outcome"]
    for number, code in enumerate(codes, before.round + 1):
        opponent, advice = LETTERS[code]
        move = move_plays[code]
        outcome = outcome_plays[code]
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
    """Formats rows as lines of CSV or JSON.

    No value ever needs escaping, so it fills in a template, which is fast.
    """

    BLOCK = 2000  # rounds in one piece of text

    def __init__(self, as_json: bool, with_run: bool = True) -> None:
        self._first_column = 0 if with_run else 1  # `run` is a row's first field
        fields = Row._fields[self._first_column :]
        if as_json:
            slots = {each: "%s" if Row.__annotations__[each] is int else '"%s"' for each in fields}
            self._template = "{" + ",".join(f'"{each}":{slots[each]}' for each in fields) + "}\n"
        else:
            self._template = ",".join(["%s"] * len(fields)) + "\n"
        self.header = "" if as_json else ",".join(fields) + "\n"

    def lines(self, rows: Iterable[Row]) -> str:
        """Return these rows as text, one line each, without the header."""
        template = self._template
        first_column = self._first_column
        return "".join([template % row[first_column:] for row in rows])

    def blocks(self, run: str, rounds: int, codes: Codes) -> Iterator[str]:
        """Yield the header, then the lines of `codes` from round 1, `BLOCK` rounds at a time."""
        yield self.header
        rows = rows_after(RunningTotals(), run, rounds, codes)
        while block := self.lines(islice(rows, self.BLOCK)):
            yield block
