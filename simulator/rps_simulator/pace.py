"""When the next round is due, and the controls that change that."""

import math
from collections import deque
from typing import assert_never

from rps_core.protocol.messages import Control, Rate
from rps_simulator.progress import Progress

# If a round is at most this many seconds late, the next ones come sooner to keep the rate. After a
# longer delay the schedule starts again, so that no burst follows an outage.
CATCH_UP = 0.25


class Pace:
    """The schedule of a run's rounds. Those up to `skip_to` are due at once, even in a pause."""

    def __init__(self, rate: Rate = "max", paused: bool = False, skip_to: int = 0) -> None:
        self.rate = rate
        self.paused = paused
        self.skip_to = skip_to
        self._last_step = 0  # the round that the latest step plays
        # When the last round was due. Counting from that, and not from its sending, avoids drift.
        self._last_due_at = -math.inf

    def restart(self, now: float) -> None:
        """Start the schedule from now, so that no burst makes up for the time before."""
        self._last_due_at = now

    def cancel_skip(self) -> None:
        """Drop what is left of a skip, and any steps that are still to be played."""
        self.skip_to = self._last_step = 0

    def obey(self, control: Control, sent: int, now: float) -> None:
        """Change the pace as the control asks. `sent` is how many rounds have been published."""
        match control.action:
            case "pause":
                self.paused = True
                self.cancel_skip()
            case "resume":
                if self.paused:
                    self.paused = False
                    self.restart(now)
            case "step":
                # A step is a skip of one round. It adds to any steps that are still to be played,
                # but it replaces a `skip-to`.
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
        """Return when the next round, which has this number, is due."""
        if number <= self.skip_to:
            return -math.inf
        if self.paused:
            return math.inf
        return -math.inf if self.rate == "max" else self._last_due_at + 1 / self.rate

    def take(self, number: int, now: float) -> bool:
        """Return whether this round may be sent now. If so, move the schedule on to the next."""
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
        # The ids of the latest controls. A repeat of an even older one would be obeyed again.
        self._obeyed: deque[str] = deque(maxlen=64)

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
