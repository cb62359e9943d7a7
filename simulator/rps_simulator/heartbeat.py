"""How a producer reports its progress: `state` for the other roles, and `totals` for everyone."""

import math
from collections.abc import Callable, Collection

from rps_core.protocol.messages import CheckedTotals, Phase, RoleName, State
from rps_core.protocol.rules import RunningTotals
from rps_core.protocol.timing import EACH_ROUND_UP_TO, HEARTBEAT
from rps_core.protocol.topics import Envelope
from rps_simulator.lease import Lease
from rps_simulator.pace import Controls, Pace
from rps_simulator.stream import Stream

SOON = HEARTBEAT / 10  # seconds until an early heartbeat
INTERVAL = 0.05  # seconds between messages, where a run is too fast for one with each round


class Heartbeat:
    """What the `state` messages hold, when the next is due, and the clock in them."""

    def __init__(
        self,
        lease: Lease,
        pace: Pace,
        loop: bool,
        without: Collection[RoleName],
        wall_clock: Callable[[], float],
    ) -> None:
        self.loop, self.without = loop, tuple(without)
        self.state: State | None = None  # as last published
        self.due_at = 0.0
        self.lease, self.wall_clock = lease, wall_clock
        self.controls = Controls(lease.producer, pace)
        self._interval_while_waiting = 0.01  # it doubles, for scorers that start along with us
        self._time, self._time_read_at = 0.0, math.inf

    def read_clock(self, now: float) -> float:
        """Unix seconds, except that it keeps running if the system's clock is set back.

        Controls expire by this clock, so it must never stand still.
        """
        self._time = max(self.wall_clock(), self._time + max(0.0, now - self._time_read_at))
        self._time_read_at = now
        return self._time

    def send_by(self, time: float) -> None:
        self.due_at = min(self.due_at, time)

    def take_if_due(self, phase: Phase, started: bool, now: float) -> bool:
        """Whether a state is due, because of the time or a new phase. If so, schedule the next."""
        # A step back from `ended` can wait. A scorer that is behind causes one with each answer.
        if now < self.due_at and self.state and self.state.phase in (phase, "ended"):
            return False
        self._interval_while_waiting = min(2 * self._interval_while_waiting, HEARTBEAT)
        self.due_at = now + (HEARTBEAT if started else self._interval_while_waiting)
        return True

    def next_state(
        self,
        stream: Stream,
        phase: Phase,
        waiting_for: tuple[RoleName, ...] = (),
        reason: str | None = None,
    ) -> State:
        guide, pace = stream.guide, self.controls.pace
        totals = guide.verdict() if phase in ("ended", "finished") else None
        is_cut_short = phase in ("stopped", "failed")
        self.state = State(
            run=stream.run,
            phase=phase,
            rounds=len(guide),
            checksum=guide.checksum(len(guide)),
            sent=stream.sent,
            scored=stream.scored,
            rate=pace.rate,
            skip_to=min(pace.skip_to, len(guide)),
            elapsed=round(stream.elapsed, 6),
            loop=self.loop,
            waiting_for=waiting_for,
            reason=reason and reason[:1000],
            producer=self.lease.producer,
            started_at=self.lease.started_at,
            sent_at=max(self._time, self.state.sent_at + 1e-6 if self.state else 0.0),
            control=self.controls.last_id,
            totals=totals,
            checked=RunningTotals().after(guide.codes[: stream.checked]) if is_cut_short else None,
            without=self.without,
            epoch=self.lease.epoch,
            first_round_at=stream.first_round_at,
        )
        return self.state


class TotalsFeed:
    """Publishes a run's `totals`: once for each change of the checked round or the phase."""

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
        stream, heartbeat = self._stream, self._heartbeat
        self._totals = self._totals.after(stream.guide.codes[self._totals.round : number])
        self._phase, sent_at = phase, heartbeat.wall_clock()
        message = _flatten(stream.run, phase, len(stream.guide), self._totals, sent_at)
        return Envelope(heartbeat.lease.name, "totals", message)


def ending_of(name: str, state: State) -> list[Envelope]:
    """The last `totals` and `state` of the run that ended with this state."""
    totals = state.checked or RunningTotals()
    if verdict := state.totals:
        totals = RunningTotals(round=state.rounds, move=verdict.move, outcome=verdict.outcome)
    message = _flatten(state.run, state.phase, state.rounds, totals, state.sent_at)
    return [Envelope(name, "totals", message), Envelope(name, "state", state)]


def _flatten(
    run: str, phase: Phase, rounds: int, totals: RunningTotals, sent_at: float
) -> CheckedTotals:
    return CheckedTotals(
        run=run,
        phase=phase,
        round=totals.round,
        rounds=rounds,
        move_total=totals.move.total,
        move_opponent_total=totals.move.opponent_total,
        outcome_total=totals.outcome.total,
        outcome_opponent_total=totals.outcome.opponent_total,
        sent_at=sent_at,
    )
