"""What a producer's stages have in common, and the rest between the runs of a loop."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rps_core.errors import RpsError, Unfinished
from rps_core.protocol.messages import Control, Result
from rps_core.protocol.role import Connection, Effect, Event, Junk
from rps_core.protocol.topics import Envelope
from rps_simulator.heartbeat import Heartbeat, TotalsFeed
from rps_simulator.last_result import LastResult
from rps_simulator.stream import Stream
from rps_simulator.watchdog import Watchdog

INTERMISSION = 3.0  # seconds for which a result stays current between the runs of a loop
STOPPED_BY_CONTROL = "stopped by a control"


class Parts(NamedTuple):
    """The parts of a producer that outlast its stages."""

    heartbeat: Heartbeat
    watchdog: Watchdog
    last_result: LastResult
    junk: Junk
    window: Callable[[], int]


class Stage:
    """By itself, it is the stage of a producer without the lease: it publishes nothing."""

    def __init__(self, parts: Parts) -> None:
        self.ending: Result | RpsError | None = None  # once set, the producer is done
        self.wake_at = math.inf
        self._heartbeat, self._watchdog, self._last_result, self._junk, self._window = parts
        self._name, self._pace = self._heartbeat.lease.name, self._heartbeat.controls.pace

    def advance_clock(self, now: float) -> None:
        """Count the time since the last call. Outside a run, only an outage holds a producer up."""
        self._watchdog.advance(now, held_up=not self._watchdog.is_connected)

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        return []

    def tick(self, now: float) -> Sequence[Effect]:
        return []

    def stop(self, error: RpsError) -> list[Envelope]:
        """End on request, and return the last messages."""
        self.ending = error
        return []

    def give_up(self) -> list[Envelope]:
        """End because the timeout has expired, and return the last messages."""
        return self.stop(self._watchdog.error())

    def _on_control(self, control: Control, stream: Stream, now: float) -> Sequence[Effect]:
        heartbeat = self._heartbeat
        if not heartbeat.controls.accept(control, stream, now, heartbeat.read_clock(now)):
            return []
        if control.action == "stop":
            return self.stop(Unfinished(STOPPED_BY_CONTROL))
        heartbeat.send_by(now)
        return self.tick(now)  # a state confirms one control, so each needs its own


class Resting(Stage):
    """Between the runs of a loop. It repeats the finished state, which keeps the lease."""

    def __init__(self, parts: Parts, finished: Stream, totals: TotalsFeed, now: float) -> None:
        super().__init__(parts)
        self.finished, self._totals, self.until = finished, totals, now + INTERMISSION
        self._idle = Stream(finished.guide, finished.run)  # a step or skip counts from round 0
        self._pace.cancel_skip()

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        match event:
            case Envelope(message=Control() as control, stored=False):
                return self._on_control(control, self._idle, now)
            case Connection(up=True):
                self._totals.repeat()
        return []

    def tick(self, now: float) -> list[Envelope]:
        out = self._state() if self._heartbeat.take_if_due("finished", True, now) else []
        self.wake_at = min(self.until, self._heartbeat.due_at)
        return out + self._totals.update("finished", now)

    def stop(self, error: RpsError) -> list[Envelope]:
        """End the loop. The last run stays finished."""
        self.ending, self._heartbeat.loop = error, False
        return self._state()

    def _state(self) -> list[Envelope]:
        state = self._heartbeat.next_state(self.finished, "finished")
        return [Envelope(self._name, "state", state)]
