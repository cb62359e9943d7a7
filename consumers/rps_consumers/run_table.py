"""What a scorer or the reporter remembers of each run, in bounded memory."""

from collections.abc import Callable
from typing import TypeVar

from rps_core.bounded_dict import BoundedDict
from rps_core.protocol.messages import RoleName, State

FORGET_AFTER = 60.0  # seconds since the run's last message
MAX_RUNS = 1000  # beyond this, the runs that have been silent for longest are forgotten


class RunRecord:
    """What every consumer keeps of a run: its latest heartbeat, and whether it is over."""

    def __init__(self) -> None:
        self.last_message_at = 0.0
        # The latest live heartbeat. It is None while this role has nothing to do for the run.
        self.state: State | None = None
        self.ended_by: str | None = None  # the producer that published a final state

    def update(self, state: State, stored: bool, role: RoleName) -> bool:
        """Record a state. Return whether it is a live heartbeat, which the role must answer.

        These get no answer:

        - A final state, and any later heartbeat of the producer that sent it. Another producer's
          heartbeat does count: it resumes the run if the broker has lost the final state.
        - A state that says that the user runs this role in place of the built-in one.
        - A retained state, or a restarted scorer would overwrite a final score with zero.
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
    """A consumer's records, by tournament name and run id.

    Evicting the record of a live run is safe: the consumer recovers as it does after a restart.
    """

    def __init__(self, new_record: Callable[[str], R]) -> None:
        """`new_record` makes an empty record, given the tournament's name."""
        super().__init__(MAX_RUNS, lambda key, record: record.last_message_at)
        self._new_record = new_record

    def touch(self, name: str, run: str, now: float) -> R:
        """Return the record of a run for which a message has just arrived, creating it if new."""
        record = self.get((name, run)) or self._new_record(name)
        record.last_message_at = now
        self.keep((name, run), record)
        return record
