"""A producer's lease on a tournament's name, which its heartbeats renew.

The name is free if the retained state is final, or after `SILENCE` without a heartbeat. Whoever
takes it counts one epoch higher than that state, so a producer that was only stalled gives way when
it comes back. Two producers that start together can both take the name, with the same epoch. Each
then hears the other, and the one that started later gives way.

After a stall, a loser's old heartbeats can reach the broker late and overwrite the winner's state.
A winner that is still playing repairs that itself. For one that has ended, the loser does, so it
listens for a moment before it leaves.
"""

import math
from collections.abc import Callable
from typing import Literal

from rps_core.errors import NameInUse, Unseen
from rps_core.protocol.messages import State
from rps_core.protocol.timing import HEARTBEAT, SILENCE
from rps_simulator.checkpoint import Checkpoint

MayTake = Callable[[State | None], bool]  # whether a role may act on a name with this state


def other_run(name: str) -> Unseen:
    return Unseen(f"that is no longer the current run of '{name}'")


class Lease:
    def __init__(self, name: str, producer: str, checkpoint: Checkpoint | None) -> None:
        self.status: Literal["unconnected", "listening", "held", "lost"] = "unconnected"
        self.producer = producer
        self.epoch, self.started_at = 0, 0.0  # once it is held; the second is in Unix seconds
        self.wake_at = math.inf  # when the old lease expires or, once ours is lost, when to leave
        self.old_state: State | None = None  # what the name's last producer left on the broker
        self.echoed = False  # whether the broker has ever delivered our own state back to us
        self.name, self._checkpoint = name, checkpoint
        self._rival: State | None = None  # another producer's last live state, once it is held

    @property
    def error(self) -> NameInUse:
        what = "has taken" if self.epoch else "is playing"
        advice = "stop it, or choose another --name"
        return NameInUse(f"another producer {what} '{self.name}': {advice}")

    def start_listening(self, now: float) -> None:
        """Call it once the retained state has arrived. Its producer may still be alive."""
        if self.status in ("unconnected", "listening"):
            self.status = "listening"
            is_held = self.old_state and self._holds_name(self.old_state)
            self.wake_at = now + SILENCE if is_held else now

    def acquire(self, now: float, wall_time: float) -> bool:
        """Take the lease if it has become free, and return whether it did."""
        if is_free := self.status == "listening" and now >= self.wake_at:
            self.status, self.started_at, self.wake_at = "held", wall_time, math.inf
            found = self.old_state.epoch if self.old_state else 0
            self.epoch = 1 + max(found, self._checkpoint.least_epoch if self._checkpoint else 0)
        return is_free

    def on_state(self, state: State, stored: bool, is_connected: bool, now: float) -> State | None:
        """Return the winner's last state, if this one is ours and has overwritten it."""
        if state.producer == self.producer:
            self.echoed = True
            return self._rival if self._rival and self._rival.final else None
        if self.epoch:
            # A retained state that comes before the link is up was left there during an outage.
            came_meanwhile = stored and not is_connected and self._began_later(state)
            is_lost = came_meanwhile or (not stored and self._must_give_way_to(state))
            if is_lost and self.status != "lost":
                self.status, self.wake_at = "lost", now + HEARTBEAT if is_connected else now
        elif stored or not self._holds_name(state):
            self.old_state = state
        elif not self._is_duplicate(state):
            self.status, self.wake_at = "lost", now
        return None

    def _holds_name(self, state: State) -> bool:
        """A run that ours has displaced once cannot hold the name against it."""
        return state.holds_name and not (self._checkpoint and self._checkpoint.has_displaced(state))

    def _is_duplicate(self, state: State) -> bool:
        """Whether it is a late copy of a heartbeat that the old state has superseded."""
        old = self.old_state
        return old is not None and old.producer == state.producer and state.sent_at < old.sent_at

    def _began_later(self, state: State) -> bool:
        is_known = self.old_state is not None and self.old_state.producer == state.producer
        return not is_known and (state.epoch > self.epoch or state.started_at > self.started_at)

    def _must_give_way_to(self, state: State) -> bool:
        before, self._rival = self._rival, state
        # A state from before we started is a late duplicate, or comes from a slow clock. Only in
        # the second case does a later one follow.
        is_alive = state.sent_at >= self.started_at - SILENCE or (
            before is not None
            and before.producer == state.producer
            and before.sent_at < state.sent_at
        )
        if state.epoch != self.epoch:
            return is_alive and state.epoch > self.epoch
        started_first = (state.started_at, state.producer) < (self.started_at, self.producer)
        return is_alive and started_first and state.holds_name
