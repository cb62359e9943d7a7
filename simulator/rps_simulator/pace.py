"""When the next round is due, and the controls that change that."""

import math
from collections import deque
from typing import assert_never

from rps_core.protocol.messages import Control, Rate
from rps_simulator.progress import Progress

CATCH_UP = 0.25  # seconds; a shorter delay is made up for, and a longer one counts as an outage


class Pace:
    def __init__(self, rate: Rate = "max", paused: bool = False, skip_to: int = 0) -> None:
        self.rate = rate
        self.paused = paused
        self.skip_to = skip_to
        self._last_step = 0  # the round that the latest step plays
        self._last_due_at = -math.inf  # counting from this, and not from now, avoids drift

    def restart(self, now: float) -> None:
        """Count from now, so that no burst makes up for the time before."""
        self._last_due_at = now

    def cancel_skip(self) -> None:
        self.skip_to = self._last_step = 0

    def obey(self, control: Control, sent: int, now: float) -> None:
        match control.action:
            case "pause":
                self.paused = True
                self.cancel_skip()
            case "resume":
                if self.paused:
                    self.paused = False
                    self.restart(now)
            case "step":
                # Steps that are still to be played add up, but a step ends a skip.
                self.skip_to = self._last_step = max(sent, self._last_step) + 1
                self.paused = True
            case "rate":
                if control.value is not None and control.value != self.rate:
                    self.rate = control.value
                    self.restart(now)
            case "skip-to":
                if isinstance(control.value, float) and control.value > sent:
                    self.skip_to, self._last_step = int(control.value), 0
            case "stop":
                pass  # the producer ends the run
            case _:
                assert_never(control.action)

    def due_at(self, number: int) -> float:
        """When to send this round, which is the next one."""
        if number <= self.skip_to:
            return -math.inf
        if self.paused:
            return math.inf
        return -math.inf if self.rate == "max" else self._last_due_at + 1 / self.rate

    def take(self, number: int, now: float) -> bool:
        """Whether this round may be sent now. If so, it counts as sent."""
        due_at = self.due_at(number)
        if due_at > now:
            return False
        self._last_due_at = due_at if now - due_at <= CATCH_UP else now
        return True


class Controls:
    """Decides which controls a producer obeys, and obeys each one at most once."""

    def __init__(self, producer: str, pace: Pace) -> None:
        self.pace = pace
        self._producer = producer
        self._obeyed: deque[str] = deque(maxlen=64)  # ids; an older one would be obeyed again

    @property
    def last_id(self) -> str | None:
        """The id that the next state confirms."""
        return self._obeyed[-1] if self._obeyed else None

    def accept(self, control: Control, progress: Progress, now: float, wall_time: float) -> bool:
        """Apply a control to the pace. Return False if it has expired or is meant for another."""
        expired = control.expires_at is not None and wall_time > control.expires_at
        if expired or not control.applies_to(self._producer, progress.run):
            return False
        if control.id and control.id in self._obeyed:
            self._obeyed.remove(control.id)  # a repeat is only confirmed again
        else:
            self.pace.obey(control, progress.sent, now)
        if control.id:
            self._obeyed.append(control.id)
        return True
