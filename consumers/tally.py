"""One run's totals under one interpretation, up to its cursor."""

from consumers.latency import Latencies
from consumers.run_table import RunRecord
from rps_core.cursor import Cursor
from rps_core.messages import Reception, Score
from rps_core.rules import NOTHING, PLAYS, Interpretation, Play, Totals, add_up


class Tally(RunRecord):
    def __init__(self, cursor: Cursor) -> None:
        super().__init__()
        self.cursor = cursor
        self.unpublished = bytearray()  # rounds that were taken but are in no score yet
        self.latencies = Latencies()
        self.unsealed_checkpoint: Score | None = None
        self.is_of_0_1_0 = False
        self._totals: Totals = NOTHING
        self._last: Play | None = None
        self._restored = Reception()

    def restore(self, score: Score) -> None:
        """Continue from a checkpoint: a score from before a restart, or from a second copy."""
        cursor = self.cursor
        cursor.round, cursor.checksum = score.round, score.checksum
        cursor.from_log = max(cursor.from_log, score.delivery.resent)
        cursor.duplicates = max(cursor.duplicates, score.delivery.duplicates)
        self._totals, self._last, self._restored = score, score.last, score.delivery
        self.unpublished.clear()

    def score(self, run: str, interpretation: Interpretation, qos: int | None) -> Score:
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
                p50_ms=self.latencies.percentile_ms(50) or self._restored.p50_ms,
                p99_ms=self.latencies.percentile_ms(99) or self._restored.p99_ms,
                qos=qos,
            ),
        )
