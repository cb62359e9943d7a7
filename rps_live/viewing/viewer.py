"""The role that follows tournaments for the Python API, both scoreboards and `rps control`.

It passes each event to the part that needs it:

    ViewTable       holds a `TournamentView` for each tournament that it hears of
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

# These are the reasons that `Viewer.gaps` can give.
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
        """Create a viewer that knows nothing yet.

        Args:
            name: The tournament to follow, or None for all of them.
            channels: The channels that it subscribes to, for each tournament.
            new: Count a run that is already over when it first connects as `stale`.
            timeout: Seconds without progress before it fails.
            most: How many tournaments it has room for.
        """
        super().__init__(None, channels)
        self.name = name
        self.timeout = Timeout(timeout)
        self.tournaments = ViewTable(most, skips_old_runs=new)
        self.version = 0  # rises whenever any tournament changes
        # This is true once the listing has a verdict, and the fetches by name that were queued by
        # then have ended. The viewer then has every last result that it is able to get.
        self.is_listed = False
        self.log_readers: dict[str, LogReader] = {}  # by name
        self._fetcher = NameFetcher(self.tournaments, channels)
        self._listing = Listing(uses_wildcard=self.name is None)
        self._verdict: Verdict | None = None  # the listing's latest, kept during an outage
        self._controls: list[PendingControl] = []
        self._listening: set[tuple[str, str]] = set()  # its extra subscriptions: (name, channel)

    @property
    def connection(self) -> Connection:
        """Whether the link is up or, if it is not, why."""
        return self.timeout.link

    @property
    def may_be_short(self) -> bool:
        """Whether the broker may have cut its list of tournaments short."""
        return self._verdict == "short"

    @property
    def gaps(self) -> str:
        """The reason why tournaments may be missing from the list, or "" if none is known."""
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
        """Mark a tournament as in use and return its view, fetching its messages if need be.

        The view is complete once `knows(name)` is true. A name that is in use keeps its view and
        its log for a while. Call this again to keep them for longer.
        """
        view = self.tournaments.use(name, now)
        self._fetcher.time_silence(name)
        if self.name is None and not view.fetched_by_name and self.connection.up:
            self._fetcher.fetch_first(name)  # a caller is waiting, so it goes before the others
        return view

    def forget(self) -> None:
        """Drop all that it has heard, so that it will show only what the broker says next."""
        self.tournaments.clear()
        self.version += 1
        self.is_listed = False

    def read(self, name: str, kind: type[R]) -> R:
        """Return the reader of the current run's log, starting one of this `kind` if there is none.

        The tournament must have a state. The reader works for as long as the name is in use and the
        run is the current one.
        """
        view = self.tournaments[name]
        reader = self.log_readers.get(name)
        if not isinstance(reader, kind):
            assert view.state is not None
            reader = self.log_readers[name] = kind(name, view.state, self.junk)
            reader.follow(view)
        return reader

    def order(self, pending: PendingControl) -> PendingControl:
        """Send a control, and repeat it until it is `done`. Return it, for the caller to watch."""
        self._controls.append(pending)
        return pending

    def is_fetching(self, name: str) -> bool:
        """Whether a fetch of this tournament is queued or in progress."""
        return self._fetcher.awaits(name)

    def knows(self, name: str) -> bool:
        """Whether this tournament's status can be reported without waiting for anything more.

        For that the link must be up, no fetch of it may be due, and an unfinished run's producer
        must be known to be either alive or gone.
        """
        view = self.tournaments.get(name)
        is_unsure = view is not None and view.phase == "unknown"
        return self.connection.up and not self.is_fetching(name) and not is_unsure

    def knows_all(self) -> bool:
        """Whether the list is as complete as it can be, and it `knows` each tournament in it."""
        if not (self.connection.up and self.is_listed):
            return False
        return all(self.knows(name) for name in self._fetcher.unsettled)

    def is_progress(self, event: Event) -> bool:
        """Whether this event restarts the timeout. A live state or score does."""
        match event:
            case Envelope(message=State() | Score(), stored=False):
                return True
        return False

    def timeout_error(self) -> RpsError | None:
        """Return the error to end with once the timeout has expired, or None to go on waiting."""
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
                    if pending.control.id == control.id:
                        pending.echoed = True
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
        if self._fetcher.check_silences(now):
            self.version += 1
        self.tournaments.release_unused(now)
        controls = self._advance_controls(now)
        page_fetches = self._read_logs(now)
        subscriptions = self._listen()
        tournament_fetches = self._fetch_tournaments(now)
        return [*page_fetches, *subscriptions, *controls, *tournament_fetches]

    def _fetch_tournaments(self, now: float) -> list[Fetch]:
        """Return the fetches that are due: the listing's checks first, then tournaments by name.

        The two kinds never overlap. A fetch by name would fill the broker's queue during a check,
        and its state would be counted as part of the check's replay.
        """
        before = self._verdict, self.is_listed
        fetches = [] if self._fetcher.has_fetches_in_progress else self._listing.start_check()
        self._verdict = self._listing.verdict
        if self._verdict:
            self._fetcher.queue_forgotten(now)
            fetches += self._fetcher.start_fetches()
            if self._fetcher.is_idle:
                self.is_listed = True
        else:
            self.is_listed = False
        if (self._verdict, self.is_listed) != before:
            self.version += 1
        return fetches

    def _on_removed(self, envelope: Envelope, now: float) -> None:
        """Handle an empty `state`, which means that the tournament was removed from the broker."""
        self.tournaments.forgotten.discard(envelope.name)
        self.version += 1
        if envelope.name in self.tournaments:
            self._apply(envelope, now)

    def _apply(self, envelope: Envelope, now: float) -> None:
        """Pass a message to its tournament's view, and update the parts that depend on it."""
        name = envelope.name
        view = self.tournaments.view(name, now)
        view.apply(envelope, now)
        self.version += 1
        self._fetcher.time_silence(name)
        self._update_reader(name, view)

    def _update_reader(self, name: str, view: TournamentView) -> None:
        """Let this name's log reader follow the view, and drop it if its run has been displaced."""
        if reader := self.log_readers.get(name):
            reader.follow(view)
            if reader.displaced:
                del self.log_readers[name]

    def _on_connection(self, connection: Connection, now: float) -> None:
        """Tell every part that the link has come up or gone down."""
        views = self.tournaments
        # Only the first connection skips old runs. A run that is found after an outage may have
        # begun during it, and is then a new one.
        was_up = self.connection.up
        if was_up:
            views.skips_old_runs = False
        self.timeout.on_connection(connection, now)
        self.version += 1
        self._listening = set()  # a new connection has none of the extra subscriptions
        if not connection.up:
            self._listing = Listing(uses_wildcard=self.name is None)
        for view in views.values():
            view.on_connection(connection.up, views.skips_old_runs, now)
        self._fetcher.on_connection(self._lacks_messages)
        for name in list(views.in_use):
            self._update_reader(name, self.track(name, now))

    def _lacks_messages(self, view: TournamentView) -> bool:
        """Whether this tournament should be fetched by name, because the replay may lack a result.

        That is so if its run is finished and no result came. It is also so if it has no last result
        at all, and the replay may have been cut short before its `result` or `previous`.
        """
        replay_may_be_short = self._listing.verdict is None
        return view.result_is_missing or (replay_may_be_short and view.last_result is None)

    def _read_logs(self, now: float) -> list[Fetch]:
        """Return the log readers' fetches, and drop each reader whose name is no longer in use."""
        fetches = []
        for name, reader in list(self.log_readers.items()):
            if name in self.tournaments.in_use and (view := self.tournaments.get(name)):
                fetches += reader.tick(view.live, now)
                self.wake_at = min(self.wake_at, reader.wake_at)
            else:
                del self.log_readers[name]
        return fetches

    def _listen(self) -> list[Listen]:
        """Return the changes to its extra subscriptions.

        It listens to `rounds` where a log reader wants them, and to `control` where it has a
        control pending, in order to see whether the broker delivers that control.
        """
        wanted = {(name, "rounds") for name, each in self.log_readers.items() if each.wants_rounds}
        wanted |= {(pending.name, "control") for pending in self._controls}
        changed = wanted ^ self._listening
        self._listening = wanted
        return [Listen(*each, on=each in wanted) for each in sorted(changed)]

    def _advance_controls(self, now: float) -> list[Envelope]:
        """Drop the controls that are done, and return the copies of the others that are due."""
        self._controls = [each for each in self._controls if not each.done]
        envelopes = []
        for pending in self._controls:
            view = self.track(pending.name, now)
            envelopes += pending.advance(view, self.connection, now)
        return envelopes
