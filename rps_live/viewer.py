"""The role behind every audience: the Python API, both scoreboards and `rps control`.

A viewer keeps a `TournamentView` for each tournament that it hears of. On request it also reads a
run's log, and repeats a control until the producer confirms it. It publishes nothing else, so a
read-only login is enough to watch.

A subscription can miss retained messages: a stock broker cuts a long wildcard replay short, and
any broker may drop a run's last messages. So the viewer also fetches a tournament by name, when
it is first looked up and when its run goes silent without an ending.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from rps_core.bounded_dict import BoundedDict
from rps_core.messages import Control, Page, Round, Score, State, Status
from rps_core.role import CONNECTING, Connection, Effect, Event, Fetch, Fetched, Listen, Role
from rps_core.timing import HEARTBEAT, SILENCE
from rps_core.topics import EVERY, SCORE_CHANNELS, Envelope
from rps_live.log_reader import LogReader
from rps_live.pending_control import PendingControl
from rps_live.tournament_view import Online, TournamentView

# A stock broker cuts a long replay short, so the most important channels come first.
VIEWED = ("state", "result", *SCORE_CHANNELS, "previous", "status/+")
MAX_TOURNAMENTS = 20_000  # beyond this the oldest are forgotten, unless they are live or in use
MAX_CACHED_LOGS = 50  # a log that is not held is kept for this many most recently used names
MAX_FETCHES = 100  # by name at once; further names wait for their turn
CHECK_EVERY = 0.1  # seconds between checks for silent producers
# Seconds of silence after which it fetches a missing ending. The first comes before `SILENCE`, so
# that a broker that has stopped answering is not mistaken for a dead producer.
REFETCH_AFTER = (2 * HEARTBEAT, 3 * SILENCE, 7 * SILENCE)

R = TypeVar("R", bound=LogReader)


class Viewer(Role):
    """Follows one tournament or, with no name, all of them."""

    def __init__(
        self,
        name: str | None,
        channels: Sequence[str] = VIEWED,
        *,
        new: bool = False,
        most: int = MAX_TOURNAMENTS,
    ) -> None:
        """With `new`, a run that is already over when it first connects counts as stale."""
        super().__init__(None, channels)
        self.connection = CONNECTING
        self.tournaments = BoundedDict[str, TournamentView](most, self._priority)
        self.overflowed = False  # whether it has had to forget a tournament
        self.version = 0  # rises whenever any tournament changes
        self.log_readers: dict[str, LogReader] = {}
        self.pending_controls: list[PendingControl] = []
        self._name, self._skips_old_runs = name, new
        self._looked_up = BoundedDict[str, float](MAX_CACHED_LOGS, lambda name, at: at)
        self._held = Counter[str]()
        self._to_fetch: dict[str, None] = {}  # names, in order
        self._fetching: set[str] = set()
        self._timed: set[str] = set()  # names whose silence is being timed
        self._listening: set[tuple[str, str]] = set()  # name and channel
        self._shared_roles: Online = {}
        self._checked_at = -math.inf

    def look_up(self, name: str, now: float) -> TournamentView:
        """Return one tournament's view, which is complete once `knows(name)` is true."""
        self._looked_up.keep(name, now)
        view = self._view(name, now)
        if self._name is None and not view.fetched_by_name and self.connection.up:
            view.fetched_by_name = True
            self._to_fetch = {name: None} | self._to_fetch  # someone is waiting, so it goes first
        return view

    @contextmanager
    def hold(self, name: str, now: float) -> Iterator[TournamentView]:
        """Look up a tournament, and keep its view and its log from eviction during the block."""
        self._held[name] += 1
        try:
            yield self.look_up(name, now)
        finally:
            self._held -= Counter([name])

    def read(self, name: str, kind: type[R]) -> R:
        """Start or continue to read the current run's log, while the name is looked up or held."""
        view, reader = self.tournaments[name], self.log_readers.get(name)
        if not isinstance(reader, kind):
            assert view.state is not None
            reader = self.log_readers[name] = kind(name, view.state, self.junk)
            reader.follow(view)
        return reader

    def knows(self, name: str) -> bool:
        """Whether nothing more is awaited before that tournament's status can be reported."""
        view = self.tournaments.get(name)
        is_unsure = view is not None and view.phase == "unknown"
        is_fetching = name in self._to_fetch or name in self._fetching
        return self.connection.up and not is_fetching and not is_unsure

    def knows_all(self) -> bool:
        return self.connection.up and all(map(self.knows, [*self._to_fetch, *self._timed]))

    def is_sign_of_life(self, event: Event) -> bool:
        """Whether this event restarts a timeout on the tournament."""
        match event:
            case Envelope(message=State() | Score(), stored=False):
                return True
        return False

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        match event:
            case Envelope(message=Round() | Page() as rounds):
                if reader := self.log_readers.get(event.name):
                    reader.take(rounds, now)
                return []
            case Envelope(message=Control() as control):
                for pending in self.pending_controls:
                    pending.echoed |= pending.control.id == control.id
            case Envelope(message=Status() as status) if event.name == EVERY:
                self._shared_roles[status.role] = status.status == "online"
            case Envelope() if event.name in self.tournaments or self._deserves_a_view(event):
                self._apply(event, now)
            case Connection():
                self._on_connection(event, now)
            case Fetched(fetch) if "state" in fetch.channels:
                self._fetching.discard(fetch.name)
                if view := self.tournaments.get(fetch.name):
                    view.awaits_broker = False
        if isinstance(event, Connection | Fetched):
            for reader in self.log_readers.values():
                reader.cursor.on_link_event(event)
        return self._advance_controls(now)  # any state may be the one that confirms a control

    def tick(self, now: float) -> Sequence[Effect]:
        if self.connection.up and now - self._checked_at >= CHECK_EVERY:
            self._check_silences(now)
        self.wake_at = now + CHECK_EVERY
        controls = self._advance_controls(now)
        if not self.connection.up:
            return controls
        return [*self._read_logs(now), *self._listen(), *controls, *self._fetch_by_name()]

    def _deserves_a_view(self, envelope: Envelope) -> bool:
        """At the limit, only a state may evict another tournament."""
        if self.tournaments.is_full:
            return isinstance(envelope.message, State)
        return envelope.message is not None

    def _apply(self, envelope: Envelope, now: float) -> None:
        name = envelope.name
        view = self._view(name, now)
        view.apply(envelope, now)
        self.version += 1
        if isinstance(envelope.message, State):
            self._timed.add(name)
        if reader := self.log_readers.get(name):
            reader.follow(view)
            if reader.displaced:
                del self.log_readers[name]

    def _on_connection(self, connection: Connection, now: float) -> None:
        if self.connection.up:  # a run that is found after an outage may have begun during it
            self._skips_old_runs = False
        self.connection = connection
        self.version += 1
        self._to_fetch, self._fetching, self._listening = {}, set(), set()
        self._timed = set(self.tournaments)
        for name, view in self.tournaments.items():
            view.skips_old_run = self._skips_old_runs
            view.fetched_by_name = view.awaits_broker = False
            if not (connection.up and view.presence == "live"):
                view.await_heartbeat(now)
            if view.over and view.ending_is_missing:
                self._to_fetch[name] = None
        for name in [*self._looked_up, *self._held]:
            self.look_up(name, self._looked_up.get(name, now))

    def _check_silences(self, now: float) -> None:
        for name in list(self._timed):
            if (view := self.tournaments.get(name)) is None:
                self._timed.remove(name)
                continue
            before = view.presence
            view.check_silence(now)
            self.version += view.presence != before
            if not view.ending_is_missing:
                if view.presence == "gone":
                    self._timed.remove(name)
            elif any(self._checked_at < view.heard_at + wait <= now for wait in REFETCH_AFTER):
                self._to_fetch[name] = None
            elif now > view.heard_at + REFETCH_AFTER[-1]:
                self._timed.remove(name)
        self._checked_at = now

    def _fetch_by_name(self) -> list[Fetch]:
        fetches = []
        for name in list(islice(self._to_fetch, MAX_FETCHES - len(self._fetching))):
            del self._to_fetch[name]
            if name not in self._fetching and (view := self.tournaments.get(name)):
                self._fetching.add(name)
                view.awaits_broker = True
                fetches.append(Fetch(name, tuple(c for c in self.channels if "+" not in c)))
        return fetches

    def _read_logs(self, now: float) -> list[Fetch]:
        fetches = []
        for name, reader in list(self.log_readers.items()):
            if self._is_in_use(name) and (view := self.tournaments.get(name)):
                fetches += reader.tick(view.live, now)
                self.wake_at = min(self.wake_at, reader.wake_at)
            else:
                del self.log_readers[name]
        return fetches

    def _listen(self) -> list[Listen]:
        """Subscribe to the live rounds that a log reader wants, and to the echo of our controls."""
        wanted = {(name, "rounds") for name, each in self.log_readers.items() if each.wants_rounds}
        wanted |= {(pending.name, "control") for pending in self.pending_controls}
        changed, self._listening = wanted ^ self._listening, wanted
        return [Listen(*each, on=each in wanted) for each in sorted(changed)]

    def _advance_controls(self, now: float) -> list[Envelope]:
        self.pending_controls = [each for each in self.pending_controls if not each.done]
        return [
            envelope
            for pending in self.pending_controls
            for envelope in pending.advance(self.look_up(pending.name, now), self.connection, now)
        ]

    def _view(self, name: str, now: float) -> TournamentView:
        if (view := self.tournaments.get(name)) is None:
            view = TournamentView(now, self._shared_roles)
            view.skips_old_run = self._skips_old_runs
            self._timed.add(name)
            evicted = self.tournaments.keep(name, view)
            self.overflowed |= any(each.state for each in evicted)
        return view

    def _is_in_use(self, name: str) -> bool:
        return name in self._held or name in self._looked_up

    def _priority(self, name: str, view: TournamentView) -> tuple[bool, bool, bool, float]:
        started_at = view.state.started_at if view.state else -math.inf
        return name in self._held, name in self._looked_up, view.live, started_at
