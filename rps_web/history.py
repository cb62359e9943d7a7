"""A run's rounds from its log, with the totals at enough places to chart it and look into it."""

from rps_core.junk import Junk
from rps_core.messages import State
from rps_core.rules import INTERPRETATIONS, Interpretation, Totals
from rps_live.log_reader import LogReader
from rps_live.rows import Row, RunningTotals

POINTS = 500  # in one line of the chart, however long the guide


class History(LogReader):
    """It keeps a byte for each round."""

    LISTENS_UP_TO = 1000  # the server is near its broker, and the chart should move smoothly

    def __init__(self, name: str, state: State, junk: Junk) -> None:
        super().__init__(name, state, junk)
        self._stride = -(-state.rounds // POINTS)
        self._marks = [RunningTotals()]

    def rows(self, first: int, last: int) -> list[Row]:
        return list(self._mark(first - 1).rows(self.state.run, self.codes[first - 1 : last]))

    def leads(self, last: int) -> dict[Interpretation, list[tuple[int, int]]]:
        """The chart up to that round, as (round, lead)."""
        end = self._mark(last)
        marks = [*self._marks[: -(-last // self._stride)], end]
        return {
            each: [(mark.round, _lead(getattr(mark, each))) for mark in marks]
            for each in INTERPRETATIONS
        }

    def _mark(self, number: int) -> RunningTotals:
        while (mark := self._marks[-1]).round + self._stride <= number:
            self._marks.append(mark.after(self.codes[mark.round : mark.round + self._stride]))
        mark = self._marks[number // self._stride]
        return mark.after(self.codes[mark.round : number])


def _lead(totals: Totals) -> int:
    return totals.total - totals.opponent_total
