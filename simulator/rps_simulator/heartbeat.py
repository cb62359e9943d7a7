"""A producer's `state` messages: what they hold, when the next is due, and the clock in them."""

import math
from collections.abc import Callable, Collection

from rps_core.protocol.messages import Phase, RoleName, State
from rps_core.protocol.rules import RunningTotals
from rps_core.protocol.timing import HEARTBEAT
from rps_simulator.lease import Lease
from rps_simulator.pace import Controls
from rps_simulator.stream import Stream

SOON = HEARTBEAT / 10  # seconds until an early heartbeat


class Heartbeat:
    def __init__(
        self,
        lease: Lease,
        controls: Controls,
        loop: bool,
        without: Collection[RoleName],
        wall_clock: Callable[[], float],
    ) -> None:
        self.loop, self.without = loop, tuple(without)
        self.state: State | None = None  # as last published
        self.due_at = 0.0
        self.lease, self.controls, self.wall_clock = lease, controls, wall_clock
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
