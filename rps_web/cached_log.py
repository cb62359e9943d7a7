"""A run's rounds from its log, with checkpoints of the totals for the chart and for look-ups."""

import functools

from rps_core.protocol.messages import State
from rps_core.protocol.role import Junk
from rps_core.protocol.rules import INTERPRETATIONS, Codes, Interpretation, RunningTotals, Totals
from rps_live.rows import Row, rows_after
from rps_live.viewing.log_reader import LogReader
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.guide import Guide

POINTS = 500  # in one line of the chart, however long the guide


class Scoresheet:
    """The totals after any round of a run. Its owner may append to `codes`."""

    def __init__(self, run: str, rounds: int, codes: Codes) -> None:
        self.run, self.rounds, self.codes = run, rounds, codes
        self._stride = -(-rounds // POINTS)  # rounds between checkpoints
        self._checkpoints = [RunningTotals()]

    def rows(self, first: int, last: int) -> list[Row]:
        before = self.totals_after(first - 1)
        return list(rows_after(before, self.run, self.rounds, self.codes[first - 1 : last]))

    def leads(self, last: int) -> dict[Interpretation, list[tuple[int, int]]]:
        """The chart up to that round, as (round, lead)."""
        end = self.totals_after(last)
        points = [*self._checkpoints[: -(-last // self._stride)], end]
        return {
            each: [(point.round, _lead(getattr(point, each))) for point in points]
            for each in INTERPRETATIONS
        }

    def totals_after(self, number: int) -> RunningTotals:
        while (latest := self._checkpoints[-1]).round + self._stride <= number:
            codes = self.codes[latest.round : latest.round + self._stride]
            self._checkpoints.append(latest.after(codes))
        nearest = self._checkpoints[number // self._stride]
        return nearest.after(self.codes[nearest.round : number])


class CachedLog(LogReader):
    """A log reader that keeps every round, at a byte each."""

    LISTENS_UP_TO = 1000  # the server is near its broker, and the chart should move smoothly

    def __init__(self, name: str, state: State, junk: Junk) -> None:
        super().__init__(name, state, junk)
        self.sheet = Scoresheet(state.run, state.rounds, self.codes)

    def reached(self, view: TournamentView) -> int:
        """The last round that is both scored and read."""
        return min(view.progress, len(self.codes))


@functools.lru_cache(16)
def scoresheet_of(run: str, guide: Guide) -> Scoresheet:
    return Scoresheet(run, len(guide), guide.codes)


def _lead(totals: Totals) -> int:
    return totals.total - totals.opponent_total


def logged_rounds(view: TournamentView) -> int:
    """How many rounds a reader of the log should have by now.

    Scores run ahead of the log, which is written with each heartbeat. If the producer dies, the
    rounds since its last heartbeat are never logged.
    """
    if view.result:
        return view.result.rounds
    assert view.state is not None
    return view.beats[0].scored if view.live else view.state.sent
