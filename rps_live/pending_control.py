"""A control that is repeated until the producer confirms it, or else is known not to be done."""

import secrets

from rps_core.errors import BadInput, NoConnection, RpsError, Unfinished
from rps_core.messages import Control, State
from rps_core.role import Connection
from rps_core.topics import Envelope
from rps_live.tournament_view import TournamentView

TIMEOUT = 3.0  # seconds, for someone who has pressed a button or a key
VALID_FOR = 0.8  # of the time left; the rest is for the confirmation to come back


class PendingControl:
    """When it is `done`, `error` is None if all went well."""

    def __init__(
        self,
        name: str,
        control: Control,
        now: float,
        timeout: float = TIMEOUT,
        see_through: bool = False,
    ) -> None:
        """With `see_through`, a step or a skip is done only once the scorers have come along."""
        self.name = name
        self.control = control.model_copy(update={"id": secrets.token_hex(6)})
        self.deadline = now + timeout
        self.done = False
        self.error: RpsError | None = None
        self.state: State | None = None  # the last that it acted on
        self._timeout = timeout
        self._see_through = see_through and control.action in ("step", "skip-to")
        self._confirmed = False

    def advance(self, standing: TournamentView, link: Connection, now: float) -> list[Envelope]:
        state, sent = standing.state, self.state is not None
        if self.done:
            return []
        if state and (self._confirmed or state.control == self.control.id):
            return self._follow(state, now)
        if state and sent and state.phase == "stopped" and self.control.action == "stop":
            self.state = state
            return self._end(None)  # someone else was quicker
        if state and self.control.producer not in (None, state.producer):
            return self._end(Unfinished("that run is no longer the one that is playing"))
        playing = state is not None and state.holds_name
        if now >= self.deadline or (standing.presence == "gone" and not playing):
            return self._end(self._why_not(standing, link))
        if state is None or not playing or state is self.state or not link.up:
            return []
        if refusal := self._refusal(state):
            return self._end(refusal)
        # It expires by the producer's own clock, so a broker that hangs cannot deliver it late.
        self.state, expires_at = state, state.sent_at + VALID_FOR * (self.deadline - now)
        latest = self.control.expires_at or 2**52
        limits = {"producer": state.producer, "expires_at": min(expires_at, latest)}
        return [Envelope(self.name, "control", self.control.model_copy(update=limits))]

    def _follow(self, state: State, now: float) -> list[Envelope]:
        if not self._confirmed and (refusal := self._refusal(state)):
            return self._end(refusal)
        if not (self._confirmed and self.state and self.state.scored == state.scored):
            self.deadline = now + self._timeout
        self.state, self._confirmed = state, True
        if not self._see_through or state.final or state.scored >= state.skip_to:
            return self._end(None)
        if now >= self.deadline:
            return self._end(Unfinished("the producer obeyed, but the scorers are not following"))
        return []

    def _refusal(self, state: State) -> BadInput | None:
        target = self.control.value
        if self.control.action == "skip-to" and isinstance(target, float):
            taken = state.control == self.control.id and target == state.skip_to
            if target < state.sent and not taken:
                return BadInput(f"cannot skip back from round {state.sent:,}")
        return None

    def _why_not(self, standing: TournamentView, link: Connection) -> RpsError:
        if not link.up:
            return NoConnection(f"gave up after {self._timeout:g} s: {link.reason}")
        if standing.live:
            return Unfinished("the producer did not confirm; may this login publish controls?")
        silent = standing.state is not None and not standing.over
        why = ": its producer or the broker has gone silent" if silent else ""
        return Unfinished(f"nothing is playing under the name '{self.name}'{why}")

    def _end(self, error: RpsError | None) -> list[Envelope]:
        self.done, self.error = True, error
        return []
