"""Moves a name's last result from `result` to `previous` when a new run begins.

Anyone may write a reporter, so the message on `result` is only a claim. It is copied only if its
run's state confirms it. Any other is just cleared.
"""

from rps_core.protocol.messages import Result, State
from rps_core.protocol.topics import Envelope


class LastResult:
    """Works out a name's last result from an earlier run's `state`, `result` and `previous`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._state: State | None = None  # the state of the run before ours
        self._claim: Result | None = None  # what `result` held
        self.previous: Result | None = None  # what `previous` held

    @property
    def confirmed(self) -> Result | None:
        """The result of the run before ours, if its state confirms it."""
        claim = self._claim
        return claim if claim and self._state and self._state.confirms(claim) else None

    @property
    def value(self) -> Result | None:
        """The name's last result, by which the standings rank it.

        That is the confirmed result, or else one made from a finished state, or else `previous`.
        """
        from_state = self._state.finished_result({}) if self._state else None
        return self.confirmed or from_state or self.previous

    def note(self, message: State | Result) -> None:
        """Take note of a message of an earlier run. Nothing displaces a confirmed result."""
        if self.confirmed:
            return
        if isinstance(message, State):
            self._state = message
        else:
            self._claim = message

    def replace(self, state: State, result: Result) -> None:
        """Make our own finished run the last one, for the next run of a loop."""
        self._state, self._claim = state, result

    def forget(self) -> None:
        self._state = None
        self._claim = None
        self.previous = None

    def move(self) -> list[Envelope]:
        """Return the messages that copy the last result to `previous`, and clear `result`."""
        result = self.value
        out = []
        if result:
            out.append(Envelope(self._name, "previous", result))
        if result or self._claim:
            out.append(Envelope(self._name, "result", None))
        return out
