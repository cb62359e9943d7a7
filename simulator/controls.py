"""Decides which controls a producer obeys, and obeys each one at most once."""

from collections import deque

from rps_core.messages import Control
from simulator.pace import Pace
from simulator.stream import Stream


class Controls:
    def __init__(self, producer: str, pace: Pace) -> None:
        self.pace = pace
        self._producer = producer
        self._obeyed: deque[str] = deque(maxlen=64)  # ids; an older one would be obeyed again

    @property
    def last_id(self) -> str | None:
        """The id that the next state confirms."""
        return self._obeyed[-1] if self._obeyed else None

    def accept(self, control: Control, stream: Stream, now: float, wall_time: float) -> bool:
        """Apply a control to the pace. Return False if it has expired or is meant for another."""
        expired = control.expires_at is not None and wall_time > control.expires_at
        if expired or not control.applies_to(self._producer, stream.run):
            return False
        if control.id and control.id in self._obeyed:
            self._obeyed.remove(control.id)  # a repeat is only confirmed again
        else:
            self.pace.obey(control, stream.sent, now)
        if control.id:
            self._obeyed.append(control.id)
        return True
