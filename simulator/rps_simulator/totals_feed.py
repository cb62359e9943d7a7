"""Publishes a run's `totals`: once for each change of the checked round or the phase."""

import math

from rps_core.protocol.messages import CheckedTotals, Phase
from rps_core.protocol.rules import RunningTotals
from rps_core.protocol.timing import EACH_ROUND_UP_TO
from rps_core.protocol.topics import Envelope
from rps_simulator.heartbeat import Heartbeat
from rps_simulator.stream import Stream

INTERVAL = 0.05  # seconds between messages, where a run is too fast for one with each round


class TotalsFeed:
    def __init__(self, stream: Stream, heartbeat: Heartbeat) -> None:
        self._stream, self._heartbeat = stream, heartbeat
        self._totals = RunningTotals().after(stream.guide.codes[: stream.checked])
        self._phase: Phase | None = None  # as last published
        self._next_at = -math.inf

    @property
    def wake_at(self) -> float:
        return self._next_at if self._totals.round < self._stream.checked else math.inf

    def repeat(self) -> None:
        """The broker may have lost the last message, so the next update publishes it again."""
        self._phase = None

    def update(self, phase: Phase, now: float) -> list[Envelope]:
        """The messages that are due. A new phase never waits."""
        checked, pace = self._stream.checked, self._heartbeat.controls.pace
        out = []
        if pace.rate != "max" and pace.rate <= EACH_ROUND_UP_TO and checked > pace.skip_to:
            for number in range(max(self._totals.round, pace.skip_to) + 1, checked):
                out.append(self._advance(number, self._phase or phase))
        elif phase == self._phase and now < self._next_at:
            return []
        if (checked, phase) != (self._totals.round, self._phase):
            out.append(self._advance(checked, phase))
            self._next_at = now + INTERVAL
        return out

    def _advance(self, number: int, phase: Phase) -> Envelope:
        guide = self._stream.guide
        totals = self._totals.after(guide.codes[self._totals.round : number])
        self._totals, self._phase = totals, phase
        message = CheckedTotals(
            run=self._stream.run,
            phase=phase,
            round=number,
            rounds=len(guide),
            move_total=totals.move.total,
            move_opponent_total=totals.move.opponent_total,
            outcome_total=totals.outcome.total,
            outcome_opponent_total=totals.outcome.opponent_total,
            sent_at=self._heartbeat.wall_clock(),
        )
        return Envelope(self._heartbeat.lease.name, "totals", message)
