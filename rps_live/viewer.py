"""The one role behind every audience: the library, the terminal, the page and `rps control`."""

import math
from collections.abc import Sequence
from typing import TypeVar

from rps_core.bounded_dict import BoundedDict
from rps_core.messages import Page, Round
from rps_core.role import CONNECTING, Connection, Effect, Event, Fetch, Fetched, Listen, Role
from rps_core.timing import SILENCE
from rps_core.topics import EVERY, Envelope
from rps_live.log_reader import LogReader
from rps_live.pending_control import PendingControl
from rps_live.tournament_view import TournamentView

# A stock broker cuts a long replay short, so the most needed come first.
VIEWED = ("state", "result", "score/move", "score/outcome", "previous", "status/+")
MOST_STANDINGS = 200  # beyond this the oldest goes, unless it is live or was asked for
MOST_ASKED = 50  # names; beyond this, the one that nobody has looked at for longest goes
SURVEY = 0.1  # seconds between looks at who has gone silent
ASK_AGAIN = (SILENCE, 3 * SILENCE, 7 * SILENCE)  # into a silence that lacks its ending

R = TypeVar("R", bound=LogReader)


class Viewer(Role):
    """Follows one tournament, or with no name all of them. It publishes only its orders."""

    def __init__(
        self,
        name: str | None,
        channels: Sequence[str] = VIEWED,
        *,
        new: bool = False,
        most: int = MOST_STANDINGS,
    ) -> None:
        """With `new`, a run that is over when it first connects counts as stale."""
        super().__init__(None, channels)
        self.connection = CONNECTING
        self.tournaments = BoundedDict[str, TournamentView](most, self._rank)
        self.log_readers: dict[str, LogReader] = {}
        self.pending_controls: list[PendingControl] = []
        self._name, self._new = name, new
        self._asked = BoundedDict[str, float](
            MOST_ASKED, lambda name, at: at
        )  # when each name last was
        self._inquiries: dict[str, bool] = {}  # by name: whether its fetch has been sent
        self._listening: set[str] = set()
        self._shared_roles: dict[str, Envelope] = {}
        self._surveyed_at = -math.inf

    def look_up(self, name: str, now: float) -> TournamentView:
        """One tournament. Wildcards may have missed it, so the first look fetches it by name."""
        if self._name is None and name not in self._asked and self.connection.up:
            self._inquiries.setdefault(name, False)
        self._asked.keep(name, now)
        return self._standing(name, now)

    def read(self, name: str, kind: type[R]) -> R:
        """The reading of a tournament's current run. It lasts while the name is looked up."""
        standing, reading = self.tournaments[name], self.log_readers.get(name)
        if not isinstance(reading, kind):
            assert standing.state is not None
            reading = self.log_readers[name] = kind(name, standing.state, self.junk)
            reading.follow(standing)
        return reading

    def knows(self, name: str) -> bool:
        """Whether there is nothing more to wait for before telling how that tournament stands."""
        standing = self.tournaments.get(name)
        unsure = standing is not None and standing.phase == "unknown"
        return self.connection.up and name not in self._inquiries and not unsure

    def knows_all(self) -> bool:
        return self.connection.up and all(map(self.knows, self.tournaments))

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        match event:
            case Envelope(message=Round() | Page() as rounds):
                if reading := self.log_readers.get(event.name):
                    reading.take(rounds, now)
                return []
            case Envelope() if event.name == EVERY:
                self._shared_roles[event.channel] = event
                for standing in self.tournaments.values():
                    standing.apply(event, now)
            case Envelope():
                self._apply(event, now)
            case Connection():
                self._follow_link(event, now)
            case Fetched(fetch) if "state" in fetch.channels:
                self._inquiries.pop(fetch.name, None)
        if not isinstance(event, Envelope):
            for reading in self.log_readers.values():
                reading.cursor.follow_link(event, now)
        return self._steer(now)  # each state may be the one that confirms

    def tick(self, now: float) -> Sequence[Effect]:
        if self.connection.up and now - self._surveyed_at >= SURVEY:
            self._survey(now)
        self.wake_at = now + SURVEY
        out: list[Effect] = [*self._steer(now)]
        if self.connection.up:
            exact = tuple(each for each in self.channels if "+" not in each)
            out += [Fetch(name, exact) for name, sent in self._inquiries.items() if not sent]
            self._inquiries = dict.fromkeys(self._inquiries, True)
            out += self._read(now)
        return out

    def _apply(self, envelope: Envelope, now: float) -> None:
        standing = self._standing(envelope.name, now)
        standing.apply(envelope, now)
        self.tournaments.keep(envelope.name, standing)  # now that its rank is known
        if reading := self.log_readers.get(envelope.name):
            reading.follow(standing)
            if reading.displaced:
                del self.log_readers[envelope.name]

    def _follow_link(self, connection: Connection, now: float) -> None:
        self.connection, self._listening = connection, set()
        self._inquiries = dict.fromkeys(self._asked if self._name is None else (), False)
        for name, standing in self.tournaments.items():
            if self._new and connection.up:
                standing.pass_over()
            if not (connection.up and standing.presence == "live"):
                standing.listen(now)
            if standing.over and standing.ending_is_missing:
                self._inquiries[name] = False
        self._new &= not connection.up

    def _survey(self, now: float) -> None:
        """Notice silences. The broker may have dropped an ending, so ask for it a few times."""
        for name, standing in self.tournaments.items():
            standing.pass_time(now)
            due = any(self._surveyed_at < standing.heard_at + wait <= now for wait in ASK_AGAIN)
            if due and standing.ending_is_missing:
                self._inquiries.setdefault(name, False)
        self._surveyed_at = now

    def _read(self, now: float) -> list[Effect]:
        out: list[Effect] = []
        wanted = set()
        for name, reading in list(self.log_readers.items()):
            if name not in self._asked or name not in self.tournaments:
                del self.log_readers[name]
                continue
            out += reading.tick(self.tournaments[name].live, now)
            self.wake_at = min(self.wake_at, reading.wake_at)
            if reading.wants_rounds:
                wanted.add(name)
        changed, self._listening = wanted ^ self._listening, wanted
        return [*(Listen(name, "rounds", name in wanted) for name in sorted(changed)), *out]

    def _steer(self, now: float) -> list[Envelope]:
        self.pending_controls = [order for order in self.pending_controls if not order.done]
        return [
            envelope
            for order in self.pending_controls
            for envelope in order.advance(self.look_up(order.name, now), self.connection, now)
        ]

    def _standing(self, name: str, now: float) -> TournamentView:
        if (standing := self.tournaments.get(name)) is None:
            standing = TournamentView(now)
            for envelope in self._shared_roles.values():
                standing.apply(envelope, now)
            if name == self._name:
                self.tournaments.keep(name, standing)
        return standing

    def _rank(self, name: str, standing: TournamentView) -> tuple[int, float]:
        if standing.state is None:
            return 0, -math.inf
        return 2 * (name in self._asked) + standing.live, standing.state.started_at
