"""The roles behind `rps control`: one steers a live producer, one clears up after a dead one."""

import math
import secrets
from abc import abstractmethod

from rps_core.errors import BadInput, NameInUse, NoConnection, RpsError, Unfinished
from rps_core.messages import Control, State, Status
from rps_core.role import SILENCE, Connection, Event, Role
from rps_core.topics import RETAINED, Envelope


class Errand(Role):
    """Finds out whether a producer is live. When it is `done`, `error` is None if all went well."""

    def __init__(self, name: str, channels: list[str], timeout: float) -> None:
        super().__init__(None, channels)
        self.state: State | None = None
        self.error: RpsError | None = None
        self._name, self._timeout = name, timeout
        self._outage: str | None = "the broker did not answer"

    def tick(self, now: float) -> list[Envelope]:
        if self.wake_at == math.inf:
            self.wake_at = now + self._timeout
        if self.done or now < self.wake_at:
            return []
        if self._outage:
            return self._end(NoConnection(f"gave up after {self._timeout:g} s: {self._outage}"))
        return self._after_silence()

    @abstractmethod
    def _after_silence(self) -> list[Envelope]: ...

    def _end(self, error: RpsError | None) -> list[Envelope]:
        self.done, self.error = True, error
        return []


class Remote(Errand):
    """Repeats one control until the producer's state shows its effect."""

    def __init__(self, name: str, control: Control, timeout: float) -> None:
        super().__init__(name, ["state"], timeout)
        self._control = control.model_copy(update={"id": secrets.token_hex(6)})
        self._heard = self._confirmed = False

    def receive(self, event: Event, now: float) -> list[Envelope]:
        if self.done:
            return []
        order = [Envelope(self._name, "control", self._control)]
        match event:
            case Connection():
                self._outage = event.reason
                if not event.up:
                    return []
                likely = self.state is not None and (self.state.loop or not self.state.final)
                self.wake_at = now + (self._timeout if likely else min(self._timeout, SILENCE))
                return order
            case Envelope(message=State() as state, stored=True):
                self.state = state
            case Envelope(message=State() as state):
                progressed = self._confirmed and self.state and state.scored > self.state.scored
                if progressed or not self._heard:
                    self.wake_at = now + self._timeout
                self.state, self._heard = state, True
                if not self._confirmed and state.control != self._control.id:
                    return order
                return self._check_effect(state)
        return []

    def _check_effect(self, state: State) -> list[Envelope]:
        action, value = self._control.action, self._control.value
        target = value if action == "skip-to" and isinstance(value, float) else math.inf
        if not self._confirmed and target < state.sent and target != state.skip_to:
            return self._end(BadInput(f"cannot skip back from round {state.sent:,}"))
        self._confirmed = True
        moving = action in ("step", "skip-to") and state.scored < state.skip_to and not state.final
        return [] if moving else self._end(None)

    def _after_silence(self) -> list[Envelope]:
        if self._confirmed:
            return self._end(Unfinished("the producer obeyed, but the scorers are not following"))
        if self._heard and self.state and not self.state.final:
            return self._end(Unfinished("the producer did not confirm; may we publish controls?"))
        return self._end(Unfinished(f"nothing is playing under the name '{self._name}'"))


class Sweeper(Errand):
    """Removes a tournament's retained messages, unless it is live."""

    def __init__(self, name: str, timeout: float) -> None:
        super().__init__(name, [*RETAINED, "control"], timeout)  # someone may have stored a control
        self.cleared = 0
        self._stored: set[str] = set()
        self._online: set[str] = set()
        self._sweeping = False

    def receive(self, event: Event, now: float) -> list[Envelope]:
        match event:
            case Connection():
                self._outage = event.reason
                if event.up:
                    self.wake_at = now + (SILENCE if self.state and not self.state.final else 0)
            case Envelope(message=State(final=False), stored=False):
                self._end(NameInUse(f"'{self._name}' is still playing: stop it first"))
            case Envelope(message=Status(status="online")):
                self._online.add(event.channel)  # still true, so it stays
            case Envelope(message=None) if self._sweeping and event.channel in self._stored:
                self._stored.remove(event.channel)
                self.cleared += 1
                self.done = not self._stored
            case Envelope(stored=True):
                self._stored.add(event.channel)
                self.state = event.message if isinstance(event.message, State) else self.state
        return []

    def _after_silence(self) -> list[Envelope]:
        if self._sweeping:
            return self._end(NoConnection("the broker kept the messages; does its ACL allow this?"))
        self._sweeping, self.wake_at = True, self.wake_at + self._timeout
        self.done = not self._stored
        doomed = [each for each in self.channels if each not in self._online]
        return [Envelope(self._name, each, None) for each in doomed]
