"""Fetches a tournament's retained messages by its name, where a subscription may have missed some.

To fetch is to subscribe to the exact topics for a moment, so that the broker replays them. A
tournament is fetched in these cases:

- Someone asks a viewer of all tournaments for it, or it lacks a result after a new connection. A
  stock broker cuts a long wildcard replay short, so its messages may never have come.
- Its producer goes silent, and the run has no ending. Any broker may drop a run's last messages.
- The `ViewTable` has evicted it, and removals have since made room for it.

Since the second case needs a timer on each producer's silence, this module also tells each view
when to check whether its producer is gone.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from rps_core.protocol.role import Fetch
from rps_core.protocol.timing import HEARTBEAT, SILENCE
from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.view_table import ViewTable

CHECK_EVERY = 0.1  # seconds between checks for silent producers
CHECK_ROOM_EVERY = 1.0  # seconds between checks for room in the table, while names are forgotten
MAX_FETCHES = 100  # in progress at one time; further names wait in the queue
# Seconds of silence after which it fetches a missing ending. The first comes before `SILENCE`, so
# that a broker that has stopped answering is not mistaken for a dead producer.
REFETCH_AFTER = (2 * HEARTBEAT, 3 * SILENCE, 7 * SILENCE)


class NameFetcher:
    """Keeps a queue of the names to fetch, and times the silence of their producers."""

    def __init__(self, views: ViewTable, channels: Sequence[str]) -> None:
        self._views = views
        self._channels = tuple(each for each in channels if "+" not in each)  # exact topics only
        self._queued = OrderedDict[str, None]()  # names to fetch, as an ordered set
        self._fetching: set[str] = set()  # names whose fetch is in progress
        self._timed: set[str] = set()  # names whose silence is being timed
        self._silences_checked_at = -math.inf
        self._room_checked_at = -math.inf

    @property
    def is_idle(self) -> bool:
        """Whether no fetch is queued or in progress."""
        return not (self._queued or self._fetching)

    @property
    def has_fetches_in_progress(self) -> bool:
        return bool(self._fetching)

    @property
    def unsettled(self) -> Iterator[str]:
        """The names of which more may be learned soon, because they are queued or being timed."""
        return chain(self._queued, self._timed)

    def awaits(self, name: str) -> bool:
        """Whether a fetch of this name is queued or in progress."""
        return name in self._queued or name in self._fetching

    def fetch_first(self, name: str) -> None:
        """Put this name at the front of the queue."""
        self._queued[name] = None
        self._queued.move_to_end(name, last=False)

    def time_silence(self, name: str) -> None:
        """Include this name in `check_silences`, until its producer is known to be gone."""
        self._timed.add(name)

    def on_connection(self, lacks_messages: Callable[[TournamentView], bool]) -> None:
        """Start again after the link has come up or gone down, since that ends every fetch.

        It queues each tournament for which `lacks_messages` is true, and times every one's silence.
        """
        names = (name for name, view in self._views.items() if lacks_messages(view))
        self._queued = OrderedDict.fromkeys(names)
        self._fetching = set()
        self._timed = set(self._views)

    def on_fetched(self, fetch: Fetch) -> None:
        """Tell the view that its fetch has ended. Fetches of other channels are not ours."""
        if fetch.channels == self._channels:
            self._fetching.discard(fetch.name)
            if view := self._views.get(fetch.name):
                view.on_fetched()
                if view.fetched_by_name:  # otherwise it was evicted again during the fetch
                    self._views.forgotten.discard(fetch.name)

    def queue_forgotten(self, now: float) -> None:
        """Queue the forgotten tournaments, if there is now room for all of them."""
        views = self._views
        if not views.forgotten or now - self._room_checked_at < CHECK_ROOM_EVERY:
            return
        self._room_checked_at = now
        if views.has_room_for_all():
            for name in sorted(views.forgotten - self._fetching):
                views.view(name, now)
                self._queued[name] = None

    def check_silences(self, now: float) -> bool:
        """Update each timed view's presence, and queue a fetch where a run's ending is overdue.

        Return whether any presence has changed.
        """
        if now - self._silences_checked_at < CHECK_EVERY:
            return False
        has_changed = False
        for name in list(self._timed):
            if (view := self._views.get(name)) is None:
                self._timed.remove(name)
                continue
            has_changed |= view.check_silence(now)
            if view.ending_is_missing and self._is_refetch_due(view, now):
                self._queued[name] = None
            elif view.presence == "gone":
                has_tried_enough = now > view.heard_at + REFETCH_AFTER[-1]
                if has_tried_enough or not view.ending_is_missing:
                    self._timed.remove(name)
        self._silences_checked_at = now
        return has_changed

    def start_fetches(self) -> list[Fetch]:
        """Return the fetches for as many queued names as `MAX_FETCHES` allows."""
        fetches = []
        for name in list(islice(self._queued, MAX_FETCHES - len(self._fetching))):
            del self._queued[name]
            if name not in self._fetching and (view := self._views.get(name)):
                self._fetching.add(name)
                view.on_fetch_started()
                fetches.append(Fetch(name, self._channels))
        return fetches

    def _is_refetch_due(self, view: TournamentView, now: float) -> bool:
        """Whether the producer's silence has passed one of `REFETCH_AFTER` since the last check."""
        due_times = (view.heard_at + wait for wait in REFETCH_AFTER)
        return any(self._silences_checked_at < due_at <= now for due_at in due_times)
