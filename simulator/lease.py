"""A producer's claim on a tournament's name: of two that are alive, the earlier keeps it."""

import math
from typing import Literal

from rps_core.errors import NameInUse
from rps_core.messages import State
from rps_core.timing import SILENCE


class Lease:
    def __init__(self, name: str, producer: str) -> None:
        self.status: Literal["unheard", "listening", "held", "lost"] = "unheard"
        self.producer = producer
        self.started_at = 0.0  # once it is held
        self.free_at = math.inf  # while it listens
        self.left: State | None = None  # what the name's last producer left on the broker
        self.echoed = False  # whether the broker has ever passed our own state back
        self._name = name
        self._rival: State | None = None  # the last heard from another producer

    @property
    def error(self) -> NameInUse:
        return NameInUse(
            f"another producer is playing '{self._name}': stop it, or choose another --name"
        )

    def listen(self, now: float) -> None:
        """The broker has replayed its state, which may be a live producer's: wait and hear."""
        if self.status in ("unheard", "listening"):
            self.status = "listening"
            self.free_at = now + SILENCE if self.left and self.left.holds_name else now

    def take(self, now: float, wall_time: float) -> bool:
        if self.status == "listening" and now >= self.free_at:
            self.status, self.started_at = "held", wall_time
        return self.status == "held"

    def hear(self, state: State, stored: bool) -> None:
        if state.producer == self.producer:
            self.echoed = True
        elif stored or not state.holds_name:
            self.left = state
        elif self._is_repeat(state):
            pass
        elif self.status != "held" or self._is_outranked_by(state):
            self.status = "lost"

    def _is_repeat(self, state: State) -> bool:
        left = self.left
        return left is not None and left.producer == state.producer and state.sent_at < left.sent_at

    def _is_outranked_by(self, state: State) -> bool:
        before, self._rival = self._rival, state
        # A state from before our time is a repeat, or a slow clock's: then the next one tells.
        is_alive = state.sent_at >= self.started_at - SILENCE or (
            before is not None
            and before.producer == state.producer
            and before.sent_at < state.sent_at
        )
        return is_alive and (state.started_at, state.producer) < (self.started_at, self.producer)
