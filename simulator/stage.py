"""The interface of a producer's stages."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from rps_core.errors import RpsError
from rps_core.messages import Result
from rps_core.role import Effect, Event
from rps_core.topics import Envelope
from simulator.watchdog import Watchdog


class Stage(ABC):
    def __init__(self, watchdog: Watchdog) -> None:
        self.watchdog = watchdog
        self.ending: Result | RpsError | None = None  # once set, the producer is done
        self.wake_at = math.inf

    def advance_clock(self, now: float) -> None:
        """Count the time since the last call. Outside a run, only an outage holds a producer up."""
        self.watchdog.advance(now, held_up=not self.watchdog.link.up)

    @abstractmethod
    def receive(self, event: Event, now: float) -> Sequence[Effect]: ...

    @abstractmethod
    def tick(self, now: float) -> Sequence[Effect]: ...

    @abstractmethod
    def stop(self, error: RpsError) -> list[Envelope]:
        """End on request, and return the last messages."""

    def give_up(self) -> list[Envelope]:
        """End because the timeout has expired, and return the last messages."""
        return self.stop(self.watchdog.error())
