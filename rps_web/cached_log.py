"""Keeps a run's rounds in memory, and gives the totals after any of them.

The chart, the look-up of a round, the CSV and the race all read from here.
"""

import functools
import math

from rps_core.protocol.messages import State
from rps_core.protocol.role import Junk
from rps_core.protocol.rules import INTERPRETATIONS, Codes, Interpretation, RunningTotals, Totals
from rps_live.rows import Row, rows_after
from rps_live.viewing.log_reader import LogReader
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.guide import Guide

POINTS = 500  # in one line of the chart, however long the guide


class Scoresheet:
    """The totals after any round of a run. Its owner may append to `codes`.

    It remembers the totals at up to `POINTS` evenly spaced rounds, called samples. They are the
    chart's points, and any other round is summed from the sample before it.
    """

    def __init__(self, run: str, rounds: int, codes: Codes) -> None:
        self.run, self.rounds, self.codes = run, rounds, codes
        self._stride = math.ceil(rounds / POINTS)  # rounds between two samples
        self._samples = [RunningTotals()]

    def rows(self, first: int, last: int) -> list[Row]:
        """Return the rounds from `first` to `last`, both included. The first round is 1."""
        before = self.totals_after(first - 1)
        return list(rows_after(before, self.run, self.rounds, self.codes[first - 1 : last]))

    def leads(self, last: int) -> dict[Interpretation, list[tuple[int, int]]]:
        """Return each line of the chart up to round `last`, as points of (round, lead)."""
        end = self.totals_after(last)
        points = [*self._samples[: math.ceil(last / self._stride)], end]
        return {
            each: [(point.round, _lead(getattr(point, each))) for point in points]
            for each in INTERPRETATIONS
        }

    def totals_after(self, number: int) -> RunningTotals:
        """Return the totals after this round, adding any samples that are missing up to it."""
        while (latest := self._samples[-1]).round + self._stride <= number:
            codes = self.codes[latest.round : latest.round + self._stride]
            self._samples.append(latest.after(codes))
        nearest = self._samples[number // self._stride]
        return nearest.after(self.codes[nearest.round : number])


class CachedLog(LogReader):
    """A log reader that keeps every round, at a byte each."""

    # It takes live rounds at up to this rate, which is more than other readers do. The server is
    # near its broker, and the chart should move smoothly.
    LISTENS_UP_TO = 1000

    def __init__(self, name: str, state: State, junk: Junk) -> None:
        super().__init__(name, state, junk)
        self.sheet = Scoresheet(state.run, state.rounds, self.codes)

    def reached(self, view: TournamentView) -> int:
        """Return the last round that has been both scored and read from the log."""
        return min(view.progress, len(self.codes))


@functools.lru_cache(16)
def scoresheet_of(run: str, guide: Guide) -> Scoresheet:
    """Return the scoresheet of a kept guide, for a run whose log the broker no longer has."""
    return Scoresheet(run, len(guide), guide.codes)


def _lead(totals: Totals) -> int:
    return totals.total - totals.opponent_total


def logged_rounds(view: TournamentView) -> int:
    """Return how many rounds a reader of the log should have by now.

    Scores run ahead of the log, which is written with each heartbeat. If the producer dies, the
    rounds since its last heartbeat are never logged.
    """
    if view.result:
        return view.result.rounds
    assert view.state is not None
    return view.beats[0].scored if view.live else view.state.sent
