"""What the stages of a producer have in common: their interface, and the parts that they share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rps_core.errors import RpsError
from rps_core.junk import Junk
from rps_core.messages import Result
from rps_core.role import Effect, Event
from rps_core.topics import Envelope
from simulator.controls import Controls
from simulator.guide import Guide
from simulator.heartbeat import Heartbeat
from simulator.lease import Lease
from simulator.watchdog import Watchdog


@dataclass
class Context:
    """The parts of a producer that outlast a stage."""

    name: str
    guide: Guide
    lease: Lease
    controls: Controls
    heartbeat: Heartbeat
    watchdog: Watchdog
    junk: Junk
    window: Callable[[], int]
    new_id: Callable[[], str]
    wall_clock: Callable[[], float]
    last_result: Result | None = None  # under this name; a new run moves it to `previous`


class Stage(ABC):
    def __init__(self, context: Context) -> None:
        self.context = context
        self.ending: Result | RpsError | None = None  # once set, the producer is done
        self.wake_at = math.inf

    def advance_clock(self, now: float) -> None:
        """Count the time since the last call. Outside a run, only an outage holds a producer up."""
        self.context.watchdog.advance(now, held_up=self.context.watchdog.outage is not None)

    def next_stage(self, now: float) -> "Stage":
        """The stage that follows if this one is complete, or else this one."""
        return self

    @abstractmethod
    def receive(self, event: Event, now: float) -> Sequence[Effect]: ...

    @abstractmethod
    def tick(self, now: float) -> Sequence[Effect]: ...

    @abstractmethod
    def stop(self, reason: str) -> list[Envelope]:
        """End on request, and return the last messages."""

    @abstractmethod
    def give_up(self) -> list[Envelope]:
        """End because the timeout has expired, and return the last messages."""
