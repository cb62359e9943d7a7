"""What a producer needs, beside the guide, to play one particular run on from where it was."""

from rps_core.protocol.messages import Id, Result, State
from rps_core.protocol.model import Model


class Checkpoint(Model):
    """The web server stores this as JSON, so its fields are part of the data folder's format."""

    run: Id
    replaced: Id | None = None  # the run that the name held before
    epoch: int = 0  # of its lease, once the run has begun
    created_at: float = 0.0  # Unix seconds
    scored: int = 0
    elapsed: float = 0.0
    first_round_at: float | None = None
    stopped: bool = False
    result: Result | None = None
    previous: Result | None = None  # the name's last result before this run

    @property
    def least_epoch(self) -> int:
        """A new run counts from the clock, to outrank a removed one that an old save restores."""
        return self.epoch or int(1000 * self.created_at)

    def has_displaced(self, state: State) -> bool:
        """Whether this run has begun, and that state is of one that the name held before."""
        # Neither is proof by itself: clocks differ, and epochs begin again on an empty broker.
        began_at = self.first_round_at or self.created_at
        is_earlier = state.epoch < self.epoch and state.started_at < began_at
        is_other = self.epoch > 0 and state.run != self.run
        return is_other and (is_earlier or state.run == self.replaced)
