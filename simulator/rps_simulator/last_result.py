"""Moves a name's last result from `result` to `previous` when a new run begins.

Only a result that its run's state confirms is copied. Any other is just cleared.
"""

from rps_core.errors import Unseen
from rps_core.protocol.messages import Result, State
from rps_core.protocol.topics import Envelope
from rps_core.text import count_of


def other_result(name: str, last: Result, advice: str) -> Unseen:
    return Unseen(
        f"'{name}' holds the result of another guide (move {last.move.total}, outcome "
        f"{last.outcome.total}, in {count_of(last.rounds, 'round')}): {advice}"
    )


class LastResult:
    def __init__(self, name: str, kept: Result | None) -> None:
        """`kept` is the last result by the caller's own records, which the broker may have lost."""
        self._name, self._kept = name, kept
        self._state: State | None = None
        self._claim: Result | None = None
        self.previous: Result | None = None  # what `previous` held when we came

    @property
    def confirmed(self) -> Result | None:
        claim = self._claim
        return claim if claim and self._state and self._state.confirms(claim) else None

    @property
    def value(self) -> Result | None:
        """The result by which the standings rank the name."""
        from_state = self._state and self._state.finished_result({})
        known = filter(None, [self.confirmed or from_state or self.previous, self._kept])
        return max(known, key=lambda result: result.finished_at or 0, default=None)

    def note(self, message: State | Result) -> None:
        """Take note of a message of an earlier run. Nothing displaces a confirmed result."""
        if self.confirmed:
            return
        if isinstance(message, State):
            self._state = message
        else:
            self._claim = message

    def replace(self, state: State, result: Result) -> None:
        self._state, self._claim, self._kept = state, result, None

    def move(self) -> list[Envelope]:
        result = self.value
        copy = [Envelope(self._name, "previous", result)] if result else []
        return copy + ([Envelope(self._name, "result", None)] if result or self._claim else [])
