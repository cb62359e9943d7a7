"""Publishes a run's `totals`: once for each change of the checked round or of the phase."""

import math
from collections.abc import Callable

from rps_core.protocol.messages import CheckedTotals, Phase
from rps_core.protocol.timing import EACH_ROUND_UP_TO
from rps_core.protocol.topics import Envelope
from rps_simulator.pace import Pace
from rps_simulator.progress import Progress

INTERVAL = 0.05  # seconds between messages, where a run is too fast for one with each round


class TotalsFeed:
    """Decides when one run's `totals` are due, and builds them from the guide."""

    def __init__(
        self, name: str, progress: Progress, pace: Pace, wall_clock: Callable[[], float]
    ) -> None:
        self._name, self._progress, self._pace, self._wall_clock = name, progress, pace, wall_clock
        self._round = progress.checked  # as last published
        self._phase: Phase | None = None  # as last published
        self._next_at = -math.inf

    @property
    def wake_at(self) -> float:
        return self._next_at if self._round < self._progress.checked else math.inf

    def repeat(self) -> None:
        """Have the next update publish even if nothing has changed, for a broker that lost it."""
        self._phase = None

    def update(self, phase: Phase, now: float) -> list[Envelope]:
        """Return the messages that are due. A new phase is always due."""
        checked, pace = self._progress.checked, self._pace
        out = []
        is_slow = pace.rate != "max" and pace.rate <= EACH_ROUND_UP_TO
        if is_slow and checked > pace.skip_to:
            # One score may cover several rounds, but in a slow run each round gets a message.
            for number in range(max(self._round, pace.skip_to) + 1, checked):
                out.append(self._publish(number, self._phase or phase))
        elif phase == self._phase and now < self._next_at:
            return []
        if (checked, phase) != (self._round, self._phase):
            out.append(self._publish(checked, phase))
            self._next_at = now + INTERVAL
        return out

    def _publish(self, number: int, phase: Phase) -> Envelope:
        """Return the totals after this round, and record them as the last published."""
        self._round, self._phase = number, phase
        guide = self._progress.guide
        move, outcome = guide.totals(number, "move"), guide.totals(number, "outcome")
        totals = CheckedTotals(
            run=self._progress.run,
            phase=phase,
            round=number,
            rounds=len(guide),
            move_total=move.total,
            move_opponent_total=move.opponent_total,
            outcome_total=outcome.total,
            outcome_opponent_total=outcome.opponent_total,
            sent_at=self._wall_clock(),
        )
        return Envelope(self._name, "totals", totals)
