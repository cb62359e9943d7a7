"""The role behind every audience: the Python API, both scoreboards and `rps control`.

It passes each event to the part that needs it:

    ViewTable       a `TournamentView` for each tournament that it hears of
    NameFetcher     fetches the messages that its subscription may have missed
    LogReader       reads one run's log, on request
    PendingControl  repeats one control until the producer confirms it

It publishes nothing but those controls, so a read-only login is enough to watch.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import TypeVar

from rps_core.errors import RpsError
from rps_core.protocol.messages import Control, Page, Round, Score, State, Status
from rps_core.protocol.role import (
    CONNECTING,
    Connection,
    Effect,
    Event,
    Fetch,
    Fetched,
    Listen,
    Role,
)
from rps_core.protocol.timing import Timeout
from rps_core.protocol.topics import EVERY, SCORE_CHANNELS, Envelope
from rps_live.viewing.log_reader import LogReader
from rps_live.viewing.name_fetcher import NameFetcher
from rps_live.viewing.pending_control import PendingControl
from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.view_table import MAX_TOURNAMENTS, ViewTable

# A stock broker cuts a long replay short, so the most important channels come first.
VIEWED = ("state", "result", *SCORE_CHANNELS, "previous", "status/+")
CHECK_EVERY = 0.1  # seconds between checks for silent producers

R = TypeVar("R", bound=LogReader)


class Viewer(Role):
    """Follows one tournament or, with no name, all of them."""

    def __init__(
        self,
        name: str | None,
        channels: Sequence[str] = VIEWED,
        *,
        new: bool = False,
        timeout: float = math.inf,
        most: int = MAX_TOURNAMENTS,
    ) -> None:
        """With `new`, a run that is already over when it first connects counts as stale."""
        super().__init__(None, channels)
        self.name = name
        self.connection = CONNECTING
        self.timeout = Timeout(timeout)
        self.tournaments = ViewTable(most, skips_old_runs=new)
        self.log_readers: dict[str, LogReader] = {}
        self._fetcher = NameFetcher(self.tournaments, channels)
        self._controls: list[PendingControl] = []
        self._listening: set[tuple[str, str]] = set()  # name and channel

    def track(self, name: str, now: float) -> TournamentView:
        """Return one tournament's view, which is complete once `knows(name)` is true.

        This also marks the name as in use. To keep its view and its log, keep looking it up.
        """
        view = self.tournaments.use(name, now)
        self._fetcher.timed.add(name)
        if self.name is None and not view.fetched_by_name and self.connection.up:
            view.fetched_by_name = True
            self._fetcher.fetch_first(name)  # someone is waiting for it
        return view

    def read(self, name: str, kind: type[R]) -> R:
        """Start or continue to read the current run's log, for as long as the name is in use."""
        view, reader = self.tournaments[name], self.log_readers.get(name)
        if not isinstance(reader, kind):
            assert view.state is not None
            reader = self.log_readers[name] = kind(name, view.state, self.junk)
            reader.follow(view)
        return reader

    def order(self, pending: PendingControl) -> PendingControl:
        """Repeat a control until it is `done`."""
        self._controls.append(pending)
        return pending

    def knows(self, name: str) -> bool:
        """Whether nothing more is awaited before that tournament's status can be reported."""
        view = self.tournaments.get(name)
        is_unsure = view is not None and view.phase == "unknown"
        return self.connection.up and not self._fetcher.awaits(name) and not is_unsure

    def knows_all(self) -> bool:
        names = chain(self._fetcher.queued, self._fetcher.timed)
        return self.connection.up and all(map(self.knows, names))

    def is_progress(self, event: Event) -> bool:
        """Whether this event restarts the timeout."""
        match event:
            case Envelope(message=State() | Score(), stored=False):
                return True
        return False

    def timeout_error(self) -> RpsError | None:
        """The error to end with once the timeout has expired, or None to go on waiting."""
        cause = f"nothing is playing under the name '{self.name}'"
        return self.timeout.error(self.connection, cause)

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        match event:
            case Envelope(message=Round() | Page() as rounds):
                if reader := self.log_readers.get(event.name):
                    reader.take(rounds, now)
                return []
            case Envelope(message=Control() as control):
                for pending in self._controls:
                    pending.echoed |= pending.control.id == control.id
            case Envelope(message=Status() as status) if event.name == EVERY:
                self.tournaments.shared_roles[status.role] = status.status == "online"
            case Envelope() if self.tournaments.accepts(event):
                self._apply(event, now)
            case Connection():
                self._on_connection(event, now)
            case Fetched(fetch):
                self._fetcher.on_fetched(fetch)
        if isinstance(event, Connection | Fetched):
            for reader in self.log_readers.values():
                reader.cursor.on_link_event(event)
        if self.is_progress(event):
            self.timeout.reset()
        return self._advance_controls(now)  # any state may be the one that confirms a control

    def tick(self, now: float) -> Sequence[Effect]:
        self.wake_at = now + CHECK_EVERY
        self.timeout.count(now)
        if self.timeout.expired and (error := self.timeout_error()):
            self.fail(error)
        if not self.connection.up:
            return self._advance_controls(now)
        if now - self._fetcher.checked_at >= CHECK_EVERY:
            self._fetcher.check_silences(now)
            self.tournaments.release_unused(now)
        controls = self._advance_controls(now)
        return [*self._read_logs(now), *self._listen(), *controls, *self._fetcher.start_fetches()]

    def _apply(self, envelope: Envelope, now: float) -> None:
        name = envelope.name
        view = self.tournaments.view(name, now)
        view.apply(envelope, now)
        self.tournaments.version += 1
        self._fetcher.timed.add(name)
        if reader := self.log_readers.get(name):
            reader.follow(view)
            if reader.displaced:
                del self.log_readers[name]

    def _on_connection(self, connection: Connection, now: float) -> None:
        views = self.tournaments
        if self.connection.up:  # a run that is found after an outage may have begun during it
            views.skips_old_runs = False
        self.connection, self._listening = connection, set()
        views.version += 1
        for view in views.values():
            view.on_connection(connection.up, views.skips_old_runs, now)
        self._fetcher.on_connection()
        for name in list(views.in_use):
            self.track(name, now)

    def _read_logs(self, now: float) -> list[Fetch]:
        fetches = []
        for name, reader in list(self.log_readers.items()):
            if name in self.tournaments.in_use and (view := self.tournaments.get(name)):
                fetches += reader.tick(view.live, now)
                self.wake_at = min(self.wake_at, reader.wake_at)
            else:
                del self.log_readers[name]
        return fetches

    def _listen(self) -> list[Listen]:
        """Subscribe to the live rounds that a log reader wants, and to the echo of our controls."""
        wanted = {(name, "rounds") for name, each in self.log_readers.items() if each.wants_rounds}
        wanted |= {(pending.name, "control") for pending in self._controls}
        changed, self._listening = wanted ^ self._listening, wanted
        return [Listen(*each, on=each in wanted) for each in sorted(changed)]

    def _advance_controls(self, now: float) -> list[Envelope]:
        self._controls = [each for each in self._controls if not each.done]
        return [
            envelope
            for pending in self._controls
            for envelope in pending.advance(self.track(pending.name, now), self.connection, now)
        ]
