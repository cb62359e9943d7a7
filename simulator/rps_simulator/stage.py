"""What a producer's stages have in common, and those in which no run is in progress."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from rps_core.errors import RpsError, Unfinished
from rps_core.protocol.messages import Control, Result, State
from rps_core.protocol.role import Connection, Effect, Event
from rps_core.protocol.timing import HEARTBEAT
from rps_core.protocol.topics import Envelope
from rps_simulator.heartbeat import Heartbeat
from rps_simulator.lease import Lease
from rps_simulator.stream import Stream
from rps_simulator.totals_feed import TotalsFeed
from rps_simulator.watchdog import Watchdog

INTERMISSION = 3.0  # seconds for which a result stays current between the runs of a loop
STOPPED_BY_CONTROL = "stopped by a control"


class Stage(ABC):
    def __init__(self, watchdog: Watchdog) -> None:
        self.watchdog = watchdog
        self.ending: Result | RpsError | None = None  # once set, the producer is done
        self.wake_at = math.inf

    def advance_clock(self, now: float) -> None:
        """Count the time since the last call. Outside a run, only an outage holds a producer up."""
        self.watchdog.advance(now, held_up=not self.watchdog.is_connected)

    @abstractmethod
    def receive(self, event: Event, now: float) -> Sequence[Effect]: ...

    @abstractmethod
    def tick(self, now: float) -> Sequence[Effect]: ...

    def stop(self, error: RpsError) -> list[Envelope]:
        """End on request, and return the last messages."""
        self.ending = error
        return []

    def give_up(self) -> list[Envelope]:
        """End because the timeout has expired, and return the last messages."""
        return self.stop(self.watchdog.error())


class Acquiring(Stage):
    """Waits for the lease on the name. It publishes nothing, and ignores controls."""

    def __init__(self, lease: Lease, watchdog: Watchdog) -> None:
        super().__init__(watchdog)
        self._lease = lease

    def receive(self, event: Event, now: float) -> list[Envelope]:
        match event:
            case Envelope(channel="state", message=None):
                self._lease.old_state = None  # it was cleared, so there is nothing to resume
        return []

    def tick(self, now: float) -> list[Envelope]:
        self.wake_at = self._lease.free_at
        return []


class Resting(Stage):
    """Between the runs of a loop. It repeats the finished state, which keeps the lease."""

    def __init__(
        self,
        finished: Stream,
        totals: TotalsFeed,
        heartbeat: Heartbeat,
        watchdog: Watchdog,
        now: float,
    ) -> None:
        super().__init__(watchdog)
        self.finished, self.until = finished, now + INTERMISSION
        self._totals, self._heartbeat = totals, heartbeat
        self._idle = Stream(finished.guide, finished.run)  # a step or skip counts from round 0
        heartbeat.controls.pace.cancel_skip()

    def receive(self, event: Event, now: float) -> list[Envelope]:
        heartbeat = self._heartbeat
        match event:
            case Envelope(message=Control() as control, stored=False):
                if heartbeat.controls.accept(control, self._idle, now, heartbeat.read_clock(now)):
                    if control.action == "stop":
                        return self.stop(Unfinished(STOPPED_BY_CONTROL))
                    heartbeat.send_by(now)
                    return self.tick(now)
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
        return [Envelope(self._heartbeat.lease.name, "state", state)]


class Yielding(Stage):
    """Has lost the name, and listens for a moment before it ends.

    After a stall, its old heartbeats can reach the broker late and overwrite the winner's state. A
    winner that is still playing repairs that itself. For one that has ended, this stage does.
    """

    def __init__(self, lease: Lease, watchdog: Watchdog, now: float) -> None:
        super().__init__(watchdog)
        self.wake_at, self._lease = now + HEARTBEAT, lease

    def receive(self, event: Event, now: float) -> list[Envelope]:
        lease = self._lease
        match event, lease.rival:
            case Envelope(message=State(producer=lease.producer)), State(final=True) as winner:
                return [Envelope(lease.name, "state", winner)]
        return []

    def tick(self, now: float) -> list[Envelope]:
        return self.stop(self._lease.error) if now >= self.wake_at else []
