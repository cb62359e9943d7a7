"""What the stages of a producer have in common. `producer.py` says how they follow each other."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rps_core.errors import RpsError, Unfinished
from rps_core.protocol.messages import Control
from rps_core.protocol.role import Effect, Event, Junk
from rps_simulator.heartbeat import Heartbeat
from rps_simulator.last_result import LastResult
from rps_simulator.lease import Lease
from rps_simulator.pace import Controls
from rps_simulator.progress import Progress
from rps_simulator.watchdog import Watchdog

STOPPED_BY_CONTROL = "stopped by a control"


@dataclass(frozen=True)
class ProducerContext:
    """What a producer keeps from one stage to the next."""

    name: str
    lease: Lease
    heartbeat: Heartbeat
    controls: Controls
    watchdog: Watchdog
    last_result: LastResult
    junk: Junk
    window: Callable[[], int]  # returns how many rounds may be in flight


class Stage(ABC):
    """One part of a producer's life. It gets events and ticks only while the lease is held."""

    def __init__(self, context: ProducerContext) -> None:
        self.wake_at = math.inf
        self._context = context
        self._name = context.name
        self._pace = context.controls.pace
        self._heartbeat = context.heartbeat
        self._watchdog = context.watchdog

    @abstractmethod
    def advance_clock(self, now: float) -> None:
        """Count the time since the last call toward the timeout, if the producer is held up."""

    @abstractmethod
    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        """React to one event."""

    @abstractmethod
    def tick(self, now: float) -> Sequence[Effect]:
        """Do what is due."""

    @abstractmethod
    def stop(self, error: RpsError) -> None:
        """End because the user asked for it. `error` says how they asked."""

    @abstractmethod
    def give_up(self) -> None:
        """End because the timeout has expired."""

    def _on_control(self, control: Control, progress: Progress, now: float) -> Sequence[Effect]:
        """Obey a control if it applies, and have a state confirm it at once."""
        heartbeat = self._heartbeat
        if not self._context.controls.accept(control, progress, now, heartbeat.read_clock(now)):
            return []
        if control.action == "stop":
            self.stop(Unfinished(STOPPED_BY_CONTROL))
            return []
        heartbeat.send_by(now)
        # A state confirms only one control, so it must go out before the next control is read.
        return self.tick(now)
