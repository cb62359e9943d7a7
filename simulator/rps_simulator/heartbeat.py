"""A producer's `state` messages: what they hold, when the next is due, and the clock in them."""

import math
from collections.abc import Callable, Collection

from rps_core.protocol.messages import REASON_LIMIT, Phase, RoleName, State
from rps_core.protocol.timing import HEARTBEAT
from rps_simulator.pace import Controls
from rps_simulator.progress import Progress

SOON = HEARTBEAT / 10  # seconds until an early heartbeat
SENT_AT_STEP = 1e-6  # seconds; the least by which `sent_at` rises from one state to the next


class Heartbeat:
    """Builds a producer's states, and schedules them. One instance serves all runs of a loop."""

    def __init__(
        self,
        producer: str,
        controls: Controls,
        loop: bool,
        without: Collection[RoleName],
        wall_clock: Callable[[], float],
    ) -> None:
        self.loop = loop
        self.without = tuple(without)  # the roles that the user runs
        self.wall_clock = wall_clock
        self.state: State | None = None  # as last published
        self.due_at = 0.0
        self._producer, self._controls = producer, controls
        # Scorers that start together with the producer miss its first states, so those come
        # quickly. The interval doubles until it reaches `HEARTBEAT`.
        self._interval_while_waiting = 0.01
        self._time = 0.0  # what `read_clock` last returned
        self._time_read_at = math.inf  # the monotonic time of that call

    def read_clock(self, now: float) -> float:
        """Return Unix seconds, from a clock that keeps running if the system's is set back.

        Controls expire by this clock, so it must never stand still.
        """
        passed = max(0.0, now - self._time_read_at)
        self._time = max(self.wall_clock(), self._time + passed)
        self._time_read_at = now
        return self._time

    def send_by(self, time: float) -> None:
        """Make the next state due no later than this monotonic time."""
        self.due_at = min(self.due_at, time)

    def take_if_due(self, phase: Phase, started: bool, now: float) -> bool:
        """Return whether a state is due, and if so schedule the one after it.

        A change of phase makes a state due at once, unless the last one was `ended`. A run falls
        back from `ended` to `playing` whenever a scorer says that it is behind. That scorer answers
        every state, so the two would otherwise exchange messages without a pause.
        """
        is_urgent = self.state is None or self.state.phase not in (phase, "ended")
        if now < self.due_at and not is_urgent:
            return False
        self._interval_while_waiting = min(2 * self._interval_while_waiting, HEARTBEAT)
        self.due_at = now + (HEARTBEAT if started else self._interval_while_waiting)
        return True

    def next_state(
        self,
        progress: Progress,
        phase: Phase,
        waiting_for: tuple[RoleName, ...] = (),
        reason: str | None = None,
    ) -> State:
        """Return the state to publish now. Its `sent_at` is above that of the one before."""
        guide, pace, last = progress.guide, self._controls.pace, self.state
        is_cut_short = phase in ("stopped", "failed")
        earliest_sent_at = last.sent_at + SENT_AT_STEP if last else 0.0
        self.state = State(
            run=progress.run,
            phase=phase,
            rounds=len(guide),
            checksum=guide.checksum(len(guide)),
            sent=progress.sent,
            scored=progress.scored,
            rate=pace.rate,
            skip_to=min(pace.skip_to, len(guide)),
            elapsed=round(progress.elapsed, 6),
            loop=self.loop,
            waiting_for=waiting_for,
            reason=None if reason is None else reason[:REASON_LIMIT],
            producer=self._producer,
            started_at=last.started_at if last else self._time,
            sent_at=max(self._time, earliest_sent_at),
            control=self._controls.last_id,
            totals=guide.verdict() if phase in ("ended", "finished") else None,
            checked=guide.running_totals(progress.checked) if is_cut_short else None,
            without=self.without,
            first_round_at=progress.first_round_at,
        )
        return self.state
