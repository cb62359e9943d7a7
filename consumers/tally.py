"""One run under one interpretation: takes only the next round, and only if its checksum fits."""

from consumers.latency import Latencies
from rps_core.messages import Reception, Score, State
from rps_core.rules import NOTHING, PLAYS, Interpretation, Play, Totals, add_up, checksum


class WrongChecksum(Exception):
    """The rounds were changed on the way, or belong to another guide."""


class Tally:
    def __init__(self) -> None:
        self.state: State | None = None  # the last live heartbeat; until then the tally is silent
        self.over = False
        self.round = 0
        self.seen = 0  # the last round that is known to have been sent
        self.unpublished = bytearray()  # rounds that were taken but are in no score yet
        self.resent = self.duplicates = 0
        self.latencies = Latencies()
        self._checksum = 0
        self._totals: Totals = NOTHING
        self._last: Play | None = None
        self._inherited = Reception()

    @property
    def playing(self) -> bool:
        return self.state is not None and not self.over

    @property
    def behind(self) -> bool:
        return self.seen > self.round

    def take(self, first: int, codes: bytes, claimed: int) -> int:
        """Take those of these consecutive rounds that are next, and return how many they were.

        `claimed` is the running checksum after the last of them.
        """
        last = first + len(codes) - 1
        self.seen = max(self.seen, last)
        if first > self.round + 1:
            return 0
        new = codes[self.round + 1 - first :]
        self.duplicates += len(codes) - len(new)
        if not new:
            return 0
        if checksum(new, self._checksum) != claimed:
            raise WrongChecksum(f"the checksum at round {last} does not fit")
        self.round, self._checksum = last, claimed
        self.unpublished += new
        return len(new)

    def adopt(self, score: Score) -> None:
        """Carry on from a score that a second copy, or this one before a restart, published."""
        self.round, self._checksum = score.round, score.checksum
        self._totals, self._last, self._inherited = score, score.last, score.delivery
        self.resent = max(self.resent, score.delivery.resent)
        self.duplicates = max(self.duplicates, score.delivery.duplicates)
        self.unpublished.clear()

    def score(self, run: str, interpretation: Interpretation) -> Score:
        if self.unpublished:
            self._totals = add_up(self.unpublished, interpretation, self._totals)
            self._last = PLAYS[interpretation][self.unpublished[-1]]
            self.unpublished.clear()
        return Score(
            run=run,
            interpretation=interpretation,
            round=self.round,
            total=self._totals.total,
            opponent_total=self._totals.opponent_total,
            wins=self._totals.wins,
            draws=self._totals.draws,
            losses=self._totals.losses,
            last=self._last,
            checksum=self._checksum,
            behind=self.behind,
            delivery=Reception(
                resent=self.resent,
                duplicates=self.duplicates,
                p50_ms=self.latencies.percentile_ms(50) or self._inherited.p50_ms,
                p99_ms=self.latencies.percentile_ms(99) or self._inherited.p99_ms,
            ),
        )
