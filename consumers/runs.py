"""What a scorer and the reporter remember of each run, within bounds."""

from collections.abc import Callable
from typing import TypeVar

from rps_core.bounded_dict import BoundedDict
from rps_core.messages import State

FORGET_AFTER = 60.0  # seconds since the run's last message
MOST_RUNS = 1000  # beyond this, the run that has been silent for longest is forgotten


class Record:
    def __init__(self) -> None:
        self.heard_at = 0.0
        self.state: State | None = None  # the last live heartbeat, unless the run is over
        self.ended_by: str | None = None  # the producer that said so

    def hear(self, state: State, stored: bool) -> bool:
        """Whether this is a live producer's call, and so gets an answer.

        Answering a stored one, a restart would overwrite a last score with zero. A run that was
        over lives again if another producer resumes it, from a broker that has lost its end.
        """
        if state.final:
            self.state, self.ended_by = None, state.producer
        elif not stored and state.producer != self.ended_by:
            self.state, self.ended_by = state, None
        return self.state is state


R = TypeVar("R", bound=Record)


class Runs(BoundedDict[tuple[str, str], R]):
    """Forgetting is always safe: to a live run it looks like a restart, and is mended like one."""

    def __init__(self, new: Callable[[str], R]) -> None:
        super().__init__(MOST_RUNS, lambda key, record: record.heard_at)
        self._new = new

    def touch(self, name: str, run: str, now: float) -> R:
        """The record of a run that was just heard of; a new one if need be."""
        record = self.get((name, run)) or self._new(name)
        record.heard_at = now
        return self.keep((name, run), record)
