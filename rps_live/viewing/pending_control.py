"""A control that is repeated until the producer confirms it, or until it can no longer apply.

It is published once for each heartbeat, with an id that makes repeats harmless. Each copy expires
before our deadline by the producer's own clock, so a control that was reported as not confirmed
cannot take effect later, even if a broker holds it back.
"""

import math
import secrets
from collections.abc import Callable

from rps_core.errors import BadInput, RpsError, Unfinished
from rps_core.protocol.messages import Control, State
from rps_core.protocol.role import Connection
from rps_core.protocol.timing import Timeout
from rps_core.protocol.topics import Envelope
from rps_live.viewing.tournament_view import TournamentView

TIMEOUT = 4.0  # seconds, for someone who has pressed a button or a key
VALID_FOR = 0.8  # of the time left; the rest is for the confirmation to come back


class PendingControl:
    """One control on its way. Once it is `done`, `error` is None if the producer confirmed it."""

    def __init__(
        self,
        name: str,
        control: Control,
        now: float,
        timeout: float = TIMEOUT,
        patient: bool = False,
        senders_time_left: Callable[[], float] = lambda: math.inf,
    ) -> None:
        """Create a control that has not been published yet.

        Args:
            name: The tournament to steer.
            control: What its producer should do. It gets a new id.
            now: The monotonic time.
            timeout: Seconds to wait for the confirmation. Time spent suspended does not count.
            patient: Also wait for a producer to appear, and for a step or a skip to be scored.
            senders_time_left: Returns how long the user will still wait, if the control came from
                another process, such as a browser. That time runs on while we are suspended.
        """
        self.name = name
        self.control = control.model_copy(update={"id": secrets.token_hex(6)})
        self.deadline = now + timeout
        self.done = False
        self.error: RpsError | None = None
        self.state: State | None = None  # the last state that it acted on
        self.echoed = False  # whether the broker has delivered the control back to us
        self._timeout, self._patient = Timeout(timeout), patient
        self._senders_time_left = senders_time_left
        self._publishes = 0
        self._confirmed = False

    @property
    def sent(self) -> bool:
        """Whether it was published, so that it may have been obeyed without a confirmation."""
        return self._publishes > 0

    def advance(self, view: TournamentView, link: Connection, now: float) -> list[Envelope]:
        """Compare the control with the latest state, and return a copy to publish if one is due."""
        state, control = view.state, self.control
        if self.done:
            return []
        self._timeout.link = link  # a reconnection must not extend the deadline
        self._timeout.count(now)
        left = min(self._timeout.left, self._senders_time_left())
        self.deadline = now + left
        if state and (self._confirmed or state.control == control.id):
            return self._after_confirmation(state)
        if state and self.sent and state.phase == "stopped" and control.action == "stop":
            self.state = state
            return self._end(None)  # someone else stopped it first
        if state and not control.applies_to(state.producer, state.run):
            return self._end(Unfinished("that run is no longer the one that is playing"))
        playing = state is not None and state.holds_name
        if left <= 0 or (view.presence == "gone" and not (playing or self._patient)):
            return self._end(self._timeout_error(view, link))
        # One copy goes out for each new state.
        if state is None or not playing or state is self.state or not link.up:
            return []
        if refusal := self._refusal(state):
            return self._end(refusal)
        self.state, expires_at = state, state.sent_at + VALID_FOR * left
        self._publishes += 1
        latest = control.expires_at or 2**52  # it must be finite, even if our timeout is not
        limits = {"producer": state.producer, "expires_at": min(expires_at, latest)}
        return [Envelope(self.name, "control", control.model_copy(update=limits))]

    def _after_confirmation(self, state: State) -> list[Envelope]:
        """End, unless a patient step or skip must still be scored. Progress restarts that wait."""
        if not self._confirmed and (refusal := self._refusal(state)):
            return self._end(refusal)
        if not (self._confirmed and self.state and self.state.scored == state.scored):
            self._timeout.reset()
        self.state, self._confirmed = state, True
        waits_for_scorers = self._patient and self.control.action in ("step", "skip-to")
        if not waits_for_scorers or state.final or state.scored >= state.skip_to:
            return self._end(None)
        if self._timeout.expired:
            return self._end(Unfinished("the producer obeyed, but the scorers are not following"))
        return []

    def _refusal(self, state: State) -> BadInput | None:
        """Return an error if this is a skip to a round that the producer has already passed."""
        target = self.control.value
        if self.control.action == "skip-to" and isinstance(target, float):
            obeyed = state.control == self.control.id and target == state.skip_to
            if target < state.sent and not obeyed:
                return BadInput(f"cannot skip back from round {state.sent:,}")
        return None

    def _timeout_error(self, view: TournamentView, link: Connection) -> RpsError:
        """Return the error for a control that was not confirmed, with the cause if it is known."""
        if not link.up:
            return self._timeout.error("")
        if view.live and self._publishes >= 3 and not self.echoed:
            # The broker kept delivering heartbeats to us, and never our own control.
            return Unfinished("the producer did not confirm; may this login publish controls?")
        if view.live:
            return Unfinished("the producer did not confirm")
        nothing_playing = f"nothing is playing under the name '{self.name}'"
        if view.state is None or view.over:
            return Unfinished(nothing_playing)
        cause = "the broker does not answer" if view.awaits_broker else "the producer is silent"
        was_alive = bool(view.beats)
        return Unfinished(cause if self.sent and was_alive else f"{nothing_playing}: {cause}")

    def _end(self, error: RpsError | None) -> list[Envelope]:
        self.done, self.error = True, error
        return []
