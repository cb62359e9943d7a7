"""One run's totals under one interpretation, up to its cursor."""

import math
from collections import defaultdict

from rps_consumers.run_table import RunRecord
from rps_core.protocol.cursor import Cursor
from rps_core.protocol.messages import Reception, Score
from rps_core.protocol.rules import NOTHING, PLAYS, Interpretation, Play, Totals, add_up

BUCKET_RATIO = 1.05  # each bucket's latency is this multiple of the last, which bounds the error
LOG_BUCKET_RATIO = math.log(BUCKET_RATIO)
# Any shorter latency counts as this many seconds. It can even be negative, if two clocks differ.
SHORTEST = 1e-5


class Latencies:
    """A histogram with logarithmic buckets, which gives percentiles in bounded memory."""

    def __init__(self) -> None:
        self._buckets = defaultdict[int, int](int)

    def add(self, seconds: float) -> None:
        latency = seconds if seconds > SHORTEST else SHORTEST
        self._buckets[round(math.log(latency) / LOG_BUCKET_RATIO)] += 1

    def percentile_ms(self, percent: float) -> float | None:
        """Return that percentile in milliseconds, or None if no latency was added."""
        remaining = sum(self._buckets.values()) * percent / 100
        for bucket in sorted(self._buckets):
            remaining -= self._buckets[bucket]
            if remaining <= 0:
                return round(1000 * BUCKET_RATIO**bucket, 2)
        return None


class Tally(RunRecord):
    """What a scorer keeps of one run: its cursor, its totals, and how the rounds arrived."""

    def __init__(self, cursor: Cursor) -> None:
        super().__init__()
        self.cursor = cursor
        self.unpublished = bytearray()  # the codes of accepted rounds that are in no score yet
        self.latencies = Latencies()
        self._totals: Totals = NOTHING
        self._last: Play | None = None
        self._checkpoint_delivery = Reception()  # its percentiles apply until a round is timed

    def restore(self, score: Score) -> None:
        """Continue from a checkpoint: a score from before a restart, or from a second copy."""
        cursor = self.cursor
        cursor.round, cursor.checksum = score.round, score.checksum
        cursor.from_log = max(cursor.from_log, score.delivery.resent)
        cursor.duplicates = max(cursor.duplicates, score.delivery.duplicates)
        self._totals = score
        self._last = score.last
        self._checkpoint_delivery = score.delivery
        self.unpublished.clear()

    def score(self, run: str, interpretation: Interpretation, qos: int | None) -> Score:
        """Add the unpublished rounds to the totals, and return the score at the cursor."""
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
                p50_ms=self.latencies.percentile_ms(50) or self._checkpoint_delivery.p50_ms,
                p99_ms=self.latencies.percentile_ms(99) or self._checkpoint_delivery.p99_ms,
                qos=qos,
            ),
        )
