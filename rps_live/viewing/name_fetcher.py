"""Fetches a tournament's retained messages by its name, where a subscription may have missed some.

A stock broker cuts a long wildcard replay short, and any broker may drop a run's last messages. So
a tournament is fetched when it is first tracked, and when its run goes silent without an ending.
Those that the table has forgotten are fetched once removals have made room for them.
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
COUNT_EVERY = 1.0  # seconds between counts of the tournaments, while some are forgotten
MAX_FETCHES = 100  # at once; further names wait for their turn
# Seconds of silence after which it fetches a missing ending. The first comes before `SILENCE`, so
# that a broker that has stopped answering is not mistaken for a dead producer.
REFETCH_AFTER = (2 * HEARTBEAT, 3 * SILENCE, 7 * SILENCE)


class NameFetcher:
    def __init__(self, views: ViewTable, channels: Sequence[str]) -> None:
        self._views, self._channels = views, tuple(each for each in channels if "+" not in each)
        self._queued = OrderedDict[str, None]()  # names
        self._fetching: set[str] = set()
        self._timed: set[str] = set()  # names whose silence is being timed
        self._checked_at = -math.inf
        self._counted_at = -math.inf

    @property
    def is_idle(self) -> bool:
        return not (self._queued or self._fetching)

    @property
    def has_fetches_in_progress(self) -> bool:
        return bool(self._fetching)

    @property
    def unsettled(self) -> Iterator[str]:
        """The names of which more may be learned soon."""
        return chain(self._queued, self._timed)

    def awaits(self, name: str) -> bool:
        return name in self._queued or name in self._fetching

    def fetch_first(self, name: str) -> None:
        self._queued[name] = None
        self._queued.move_to_end(name, last=False)

    def time_silence(self, name: str) -> None:
        self._timed.add(name)

    def on_connection(self, lacks_messages: Callable[[TournamentView], bool]) -> None:
        names = (name for name, view in self._views.items() if lacks_messages(view))
        self._queued = OrderedDict.fromkeys(names)
        self._fetching, self._timed = set(), set(self._views)

    def on_fetched(self, fetch: Fetch) -> None:
        if fetch.channels == self._channels:
            self._fetching.discard(fetch.name)
            if view := self._views.get(fetch.name):
                view.on_fetched()
                if view.fetched_by_name:  # otherwise it was evicted again during the fetch
                    self._views.forgotten.discard(fetch.name)

    def queue_forgotten(self, now: float) -> None:
        """Queue the forgotten tournaments, if there is now room for all of them."""
        views = self._views
        if not views.forgotten or now - self._counted_at < COUNT_EVERY:
            return
        self._counted_at = now
        if views.has_room_for_all():
            for name in sorted(views.forgotten - self._fetching):
                views.view(name, now)
                self._queued[name] = None

    def check_silences(self, now: float) -> bool:
        """Return whether any view has changed."""
        if now - self._checked_at < CHECK_EVERY:
            return False
        has_changed = False
        for name in list(self._timed):
            if (view := self._views.get(name)) is None:
                self._timed.remove(name)
                continue
            has_changed |= view.check_silence(now)
            if not view.ending_is_missing:
                if view.presence == "gone":
                    self._timed.remove(name)
            elif any(self._checked_at < view.heard_at + wait <= now for wait in REFETCH_AFTER):
                self._queued[name] = None
            elif now > view.heard_at + REFETCH_AFTER[-1] and view.presence == "gone":
                self._timed.remove(name)
        self._checked_at = now
        return has_changed

    def start_fetches(self) -> list[Fetch]:
        fetches = []
        for name in list(islice(self._queued, MAX_FETCHES - len(self._fetching))):
            del self._queued[name]
            if name not in self._fetching and (view := self._views.get(name)):
                self._fetching.add(name)
                view.on_fetch_started()
                fetches.append(Fetch(name, self._channels))
        return fetches
