"""What a scorer or the reporter remembers of each run, in bounded memory."""

from collections.abc import Callable
from typing import TypeVar

from rps_core.bounded_dict import BoundedDict
from rps_core.protocol.messages import RoleName, State

FORGET_AFTER = 60.0  # seconds since the run's last message
MAX_RUNS = 1000  # beyond this, the runs that have been silent for longest are forgotten


class RunRecord:
    def __init__(self) -> None:
        self.last_message_at = 0.0
        self.state: State | None = None  # the last live heartbeat that was for this role
        self.ended_by: str | None = None  # the producer that published a final state

    def update(self, state: State, stored: bool, role: RoleName) -> bool:
        """Record a state. Return whether it is a live heartbeat, which must be answered.

        A retained state gets no answer, or a restarted scorer would overwrite a final score with
        zero. A run that was over is live again if another producer resumes it, which happens when
        the broker has lost the final state. A role that the user runs is left to the user.
        """
        if state.final:
            self.state, self.ended_by = None, state.producer
        elif role in state.without:
            self.state = None
        elif not stored and state.producer != self.ended_by:
            self.state, self.ended_by = state, None
        return self.state is state


R = TypeVar("R", bound=RunRecord)


class RunTable(BoundedDict[tuple[str, str], R]):
    """Records by name and run. Forgetting a live run is safe: it recovers as after a restart."""

    def __init__(self, new_record: Callable[[str], R]) -> None:
        super().__init__(MAX_RUNS, lambda key, record: record.last_message_at)
        self._new_record = new_record

    def touch(self, name: str, run: str, now: float) -> R:
        """Return the record of a run for which a message has just arrived, creating it if new."""
        record = self.get((name, run)) or self._new_record(name)
        record.last_message_at = now
        self.keep((name, run), record)
        return record
