"""When the next round is due: the rate, pauses, steps and skips."""

import math
from typing import assert_never

from rps_core.messages import Control, Rate

CATCH_UP = 0.25  # seconds; a shorter delay is jitter and is made up, a longer one is an outage


class Pace:
    def __init__(self, rate: Rate = "max", paused: bool = False, skip_to: int = 0) -> None:
        self.rate = rate
        self.paused = paused
        self.skip_to = skip_to
        self._ticked_at = -math.inf  # when the previous round was due, so lateness never adds up

    def restart(self, now: float) -> None:
        """Count from now, and owe nothing for the time before."""
        self._ticked_at = now

    def obey(self, control: Control, sent: int, now: float) -> None:
        match control.action:
            case "pause":
                self.paused, self.skip_to = True, 0
            case "resume":
                if self.paused:
                    self.paused = False
                    self.restart(now)
            case "step":
                self.skip_to = max(sent, self.skip_to if self.paused else 0) + 1
                self.paused = True
            case "rate":
                if control.value is not None and control.value != self.rate:
                    self.rate = control.value
                    self.restart(now)
            case "skip-to":
                if isinstance(control.value, float) and control.value > sent:
                    self.skip_to = int(control.value)
            case "stop":
                pass  # that ends the run, and is the producer's to do
            case _:
                assert_never(control.action)

    def due_at(self, number: int) -> float:
        """When to send this round, which is the next one."""
        if number <= self.skip_to:
            return -math.inf
        if self.paused:
            return math.inf
        return -math.inf if self.rate == "max" else self._ticked_at + 1 / self.rate

    def take(self, number: int, now: float) -> bool:
        """Whether this round may be sent now. If so, the clock moves on to the one after."""
        due_at = self.due_at(number)
        if due_at > now:
            return False
        self._ticked_at = due_at if now - due_at <= CATCH_UP else now
        return True
