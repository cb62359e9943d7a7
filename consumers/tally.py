"""One run's totals under one interpretation, as far as its cursor has come."""

from consumers.latency import Latencies
from consumers.runs import Record
from rps_core.cursor import Cursor
from rps_core.messages import Reception, Score
from rps_core.rules import NOTHING, PLAYS, Interpretation, Play, Totals, add_up


class Tally(Record):
    def __init__(self, cursor: Cursor) -> None:
        super().__init__()
        self.cursor = cursor
        self.unpublished = bytearray()  # rounds that were taken but are in no score yet
        self.latencies = Latencies()
        self._totals: Totals = NOTHING
        self._last: Play | None = None
        self._inherited = Reception()

    def adopt(self, score: Score) -> None:
        """Carry on from a score that a second copy, or this one before a restart, published."""
        cursor = self.cursor
        cursor.round, cursor.checksum = score.round, score.checksum
        cursor.from_log = max(cursor.from_log, score.delivery.resent)
        cursor.duplicates = max(cursor.duplicates, score.delivery.duplicates)
        self._totals, self._last, self._inherited = score, score.last, score.delivery
        self.unpublished.clear()

    def score(self, run: str, interpretation: Interpretation) -> Score:
        if self.unpublished:
            self._totals = add_up(self.unpublished, interpretation, self._totals)
            self._last = PLAYS[interpretation][self.unpublished[-1]]
            self.unpublished.clear()
        return Score(
            run=run,
            interpretation=interpretation,
            round=self.cursor.round,
            total=self._totals.total,
            opponent_total=self._totals.opponent_total,
            wins=self._totals.wins,
            draws=self._totals.draws,
            losses=self._totals.losses,
            last=self._last,
            checksum=self.cursor.checksum,
            behind=self.cursor.behind,
            delivery=Reception(
                resent=self.cursor.from_log,
                duplicates=self.cursor.duplicates,
                p50_ms=self.latencies.percentile_ms(50) or self._inherited.p50_ms,
                p99_ms=self.latencies.percentile_ms(99) or self._inherited.p99_ms,
            ),
        )
