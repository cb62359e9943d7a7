"""The role behind every audience: the Python API, both scoreboards and `rps control`.

It passes each event to the part that needs it:

    ViewTable       a `TournamentView` for each tournament that it hears of
    NameFetcher     fetches the messages that its subscription may have missed
    Listing         finds out whether it has heard of every tournament
    LogReader       reads one run's log, on request
    PendingControl  repeats one control until the producer confirms it

It publishes nothing but those controls, so a read-only login is enough to watch.
"""

import math
from collections.abc import Sequence
from typing import TypeVar

from rps_core.errors import RpsError
from rps_core.protocol.messages import Control, Page, Round, Score, State, Status
from rps_core.protocol.role import Connection, Effect, Event, Fetch, Fetched, Listen, Role
from rps_core.protocol.timing import Timeout
from rps_core.protocol.topics import EVERY, SCORE_CHANNELS, Envelope
from rps_live.viewing.listing import Listing, Verdict
from rps_live.viewing.log_reader import LogReader
from rps_live.viewing.name_fetcher import CHECK_EVERY, NameFetcher
from rps_live.viewing.pending_control import PendingControl
from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.view_table import MAX_TOURNAMENTS, ViewTable

# A stock broker cuts a long replay short, so the most important channels come first.
VIEWED = ("state", "result", *SCORE_CHANNELS, "previous", "status/+")
TOO_MANY = f"there are more than {MAX_TOURNAMENTS:,} tournaments, and the oldest are not listed"
CUT_SHORT = (
    "the broker may not have listed every tournament; on Mosquitto, set max_queued_messages "
    "well above their number"
)
NO_REPLAY = (
    "the broker replays no retained messages to wildcards, so only the tournaments that were "
    "heard live or asked for by name are listed"
)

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
        self.timeout = Timeout(timeout)
        self.tournaments = ViewTable(most, skips_old_runs=new)
        self.version = 0  # rises whenever any tournament changes
        self.is_listed = False  # whether it has fetched all that it can of every last result
        self.log_readers: dict[str, LogReader] = {}
        self._fetcher = NameFetcher(self.tournaments, channels)
        self._listing = Listing(uses_wildcard=self.name is None)
        self._verdict: Verdict | None = None  # the latest, which also stands during an outage
        self._controls: list[PendingControl] = []
        self._listening: set[tuple[str, str]] = set()  # name and channel

    @property
    def connection(self) -> Connection:
        return self.timeout.link

    @property
    def may_be_short(self) -> bool:
        """Whether the broker may have cut its list of tournaments short."""
        return self._verdict == "short"

    @property
    def gaps(self) -> str:
        """Why tournaments may be missing, so that none can be ranked; or "" if none is."""
        if self.may_be_short:
            return CUT_SHORT
        if self._verdict == "no replay":
            return NO_REPLAY
        return TOO_MANY if self.tournaments.overflowed else ""

    @property
    def has_whole_list(self) -> bool:
        """Whether it is known to have every tournament's last result, as ranks require."""
        return self.name is None and self.is_listed and self._verdict == "whole" and not self.gaps

    def track(self, name: str, now: float) -> TournamentView:
        """Have a tournament fetched, and keep its view and its log for a while.

        The view is complete once `knows(name)` is true. Call this again to keep it for longer.
        """
        view = self.tournaments.use(name, now)
        self._fetcher.time_silence(name)
        if self.name is None and not view.fetched_by_name and self.connection.up:
            self._fetcher.fetch_first(name)  # someone is waiting for it
        return view

    def forget(self) -> None:
        """Drop all that it has heard, so that it will show only what the broker says next."""
        self.tournaments.clear()
        self.version, self.is_listed = self.version + 1, False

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

    def is_fetching(self, name: str) -> bool:
        return self._fetcher.awaits(name)

    def knows(self, name: str) -> bool:
        """Whether nothing more is awaited before that tournament's status can be reported."""
        view = self.tournaments.get(name)
        is_unsure = view is not None and view.phase == "unknown"
        return self.connection.up and not self.is_fetching(name) and not is_unsure

    def knows_all(self) -> bool:
        is_current = self.connection.up and self.is_listed
        return is_current and all(map(self.knows, self._fetcher.unsettled))

    def is_progress(self, event: Event) -> bool:
        """Whether this event restarts the timeout."""
        match event:
            case Envelope(message=State() | Score(), stored=False):
                return True
        return False

    def timeout_error(self) -> RpsError | None:
        """The error to end with once the timeout has expired, or None to go on waiting."""
        cause = f"nothing is playing under the name '{self.name}'"
        return self.timeout.error(cause)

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
            case Envelope(channel="state", message=None):
                self._on_removed(event, now)
            case Envelope() if self.tournaments.accepts(event):
                self._apply(event, now)
            case Connection():
                self._on_connection(event, now)
            case Fetched(fetch):
                self._fetcher.on_fetched(fetch)
                self.version += 1
        if isinstance(event, Connection | Fetched):
            for reader in self.log_readers.values():
                reader.cursor.on_link_event(event)
        if self.is_progress(event):
            self.timeout.reset()
        self._listing.receive(event)
        return self._advance_controls(now)  # any state may be the one that confirms a control

    def tick(self, now: float) -> Sequence[Effect]:
        self.wake_at = now + CHECK_EVERY
        self.timeout.count(now)
        if self.timeout.expired and (error := self.timeout_error()):
            self.fail(error)
        if not self.connection.up:
            return self._advance_controls(now)
        self.version += self._fetcher.check_silences(now)
        self.tournaments.release_unused(now)
        controls = self._advance_controls(now)
        return [*self._read_logs(now), *self._listen(), *controls, *self._fetch_tournaments(now)]

    def _fetch_tournaments(self, now: float) -> list[Fetch]:
        """Check the list until there is a verdict on it, and after that fetch tournaments by name.

        Fetches by name would fill the broker's queue during a check, and would falsify its count.
        """
        before = self._verdict, self.is_listed
        fetches = [] if self._fetcher.has_fetches_in_progress else self._listing.start_check()
        self._verdict = self._listing.verdict
        if self._verdict:
            self._fetcher.queue_forgotten(now)
            fetches += self._fetcher.start_fetches()
            self.is_listed |= self._fetcher.is_idle
        else:
            self.is_listed = False
        self.version += (self._verdict, self.is_listed) != before
        return fetches

    def _on_removed(self, envelope: Envelope, now: float) -> None:
        self.tournaments.forgotten.discard(envelope.name)
        self.version += 1
        if envelope.name in self.tournaments:
            self._apply(envelope, now)

    def _apply(self, envelope: Envelope, now: float) -> None:
        name = envelope.name
        view = self.tournaments.view(name, now)
        view.apply(envelope, now)
        self.version += 1
        self._fetcher.time_silence(name)
        self._update_reader(name, view)

    def _update_reader(self, name: str, view: TournamentView) -> None:
        if reader := self.log_readers.get(name):
            reader.follow(view)
            if reader.displaced:
                del self.log_readers[name]

    def _on_connection(self, connection: Connection, now: float) -> None:
        views = self.tournaments
        if self.connection.up:  # a run that is found after an outage may have begun during it
            views.skips_old_runs = False
        self.timeout.on_connection(connection, now)
        self.version, self._listening = self.version + 1, set()
        if not connection.up:
            self._listing = Listing(uses_wildcard=self.name is None)
        for view in views.values():
            view.on_connection(connection.up, views.skips_old_runs, now)
        self._fetcher.on_connection(self._lacks_messages)
        for name in list(views.in_use):
            self._update_reader(name, self.track(name, now))

    def _lacks_messages(self, view: TournamentView) -> bool:
        """A long replay may have been cut short before the result or `previous` of this name."""
        is_long = self._listing.verdict is None
        return view.result_is_missing or (is_long and view.last_result is None)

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
