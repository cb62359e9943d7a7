"""The stage after a run: it publishes how the run ended, until the broker echoes that.

A takeover or an outage can cut the last messages off. The state comes last among them, so its echo
shows that the others have arrived too. A broker that returns without them may have lost the log as
well, so the log is checked again before a result is repeated. In a loop, the stage goes on until
the next run, and its heartbeats keep the name meanwhile.
"""

import math
from collections.abc import Sequence

from rps_core.errors import NoConnection, RpsError
from rps_core.protocol.messages import Control, Phase, Result
from rps_core.protocol.role import Connection, Effect, Event
from rps_core.protocol.topics import Envelope
from rps_simulator.log_writer import LogWriter
from rps_simulator.progress import Progress
from rps_simulator.stage import ProducerContext, Stage
from rps_simulator.totals_feed import TotalsFeed

NOT_ECHOED = "the run is over, but the broker has not confirmed its last messages"


class Ending(Stage):
    """Repeats a run's last messages and final state. `is_confirmed` once the state is echoed."""

    def __init__(
        self,
        context: ProducerContext,
        progress: Progress,
        totals: TotalsFeed,
        log_writer: LogWriter,
        phase: Phase,
        outcome: Result | RpsError,
        last_messages: list[Envelope],
    ) -> None:
        """`last_messages` are the result or the last pages of the log. They precede the state."""
        super().__init__(context)
        self.progress, self.outcome = progress, outcome
        self.is_confirmed = False
        self._totals = totals
        self._log_writer = log_writer
        self._phase = phase
        self._last_messages = last_messages
        self._reason = str(outcome) if isinstance(outcome, RpsError) else None
        # Between the runs of a loop, a control names the finished run but acts on the next one.
        # So it is applied to this progress, which has the finished run's id and no rounds sent.
        self._next_run = Progress(progress.guide, progress.run)
        self._heartbeat.send_by(-math.inf)  # the final state is due at once
        self._watchdog.timeout.reset()
        if self._is_in_loop():
            self._pace.cancel_skip()

    def advance_clock(self, now: float) -> None:
        awaits_echo = not self.is_confirmed and not self._awaits_log()
        self._watchdog.advance(now, held_up=awaits_echo or not self._context.lease.is_held)

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        match event:
            case Envelope(message=Control() as control, stored=False) if self._is_in_loop():
                return self._on_control(control, self._next_run, now)
            case Connection(up=True) if not self._broker_has_ending():
                self.is_confirmed = False
                self._totals.repeat()
        self.is_confirmed |= self._broker_has_ending()
        return self._log_writer.receive(event, now) if self._awaits_result_echo() else []

    def tick(self, now: float) -> Sequence[Effect]:
        """Return the state if it is due. Until it is confirmed, the last messages precede it."""
        if self._awaits_log():
            fetches = self._log_writer.tick(now)
            self.wake_at = self._log_writer.wake_at
            return fetches
        heartbeat = self._heartbeat
        is_due = heartbeat.take_if_due(self._phase, started=True, now=now)
        self.wake_at = heartbeat.due_at
        if not is_due:
            return []
        state = heartbeat.next_state(self.progress, self._phase, reason=self._reason)
        if isinstance(self.outcome, Result):
            self._context.last_result.replace(state, self.outcome)
        return [
            *([] if self.is_confirmed else self._last_messages),
            *self._totals.update(self._phase, now),
            Envelope(self._name, "state", state),
        ]

    def stop(self, error: RpsError) -> None:
        """End the loop, if there is one. Its last run stays finished."""
        if self._is_in_loop():
            self.outcome = error
            self.is_confirmed = False  # the state without `loop` needs an echo of its own
            self._heartbeat.loop = False
            self._heartbeat.send_by(-math.inf)

    def give_up(self) -> None:
        """Replace a result with an error, since the broker may not have it. An error is kept."""
        if isinstance(self.outcome, Result):
            self.outcome = self._watchdog.timeout.error(NOT_ECHOED, NoConnection)

    def _awaits_result_echo(self) -> bool:
        """Whether the run has a result that the broker may not hold."""
        return isinstance(self.outcome, Result) and not self.is_confirmed

    def _awaits_log(self) -> bool:
        """Whether the result must wait until the log has been read back."""
        return self._awaits_result_echo() and not self._log_writer.is_settled

    def _is_in_loop(self) -> bool:
        """Whether another run is to follow this one."""
        return self._heartbeat.loop and self._phase == "finished"

    def _broker_has_ending(self) -> bool:
        """Whether the state that the broker last delivered is this stage's own."""
        echo = self._context.lease.state
        wanted = self._context.lease.producer, self.progress.run, self._phase, self._heartbeat.loop
        return echo is not None and (echo.producer, echo.run, echo.phase, echo.loop) == wanted
