"""Moves a name's last result from `result` to `previous` when a new run begins.

Only a result that its run's state confirms is copied. Any other is just cleared.
"""

from rps_core.protocol.messages import Result, State
from rps_core.protocol.topics import Envelope


class LastResult:
    def __init__(self, name: str) -> None:
        self._name = name
        self._state: State | None = None
        self._claim: Result | None = None

    @property
    def confirmed(self) -> Result | None:
        claim = self._claim
        return claim if claim and self._state and self._state.confirms(claim) else None

    def note(self, message: State | Result) -> None:
        """Take note of a message of an earlier run. Nothing displaces a confirmed result."""
        if self.confirmed:
            return
        if isinstance(message, State):
            self._state = message
        else:
            self._claim = message

    def replace(self, state: State, result: Result) -> None:
        self._state, self._claim = state, result

    def move(self) -> list[Envelope]:
        result = self.confirmed or (self._state and self._state.finished_result({}))
        copy = [Envelope(self._name, "previous", result)] if result else []
        return copy + ([Envelope(self._name, "result", None)] if result or self._claim else [])
