"""Fetches a tournament's retained messages by its name, where a subscription may have missed some.

A stock broker cuts a long wildcard replay short, and any broker may drop a run's last messages. So
a tournament is fetched when it is first looked up, and when its run goes silent without an ending.
"""

import math
from collections.abc import Sequence
from itertools import islice

from rps_core.protocol.role import Fetch
from rps_core.protocol.timing import HEARTBEAT, SILENCE
from rps_live.viewing.view_table import ViewTable

MAX_FETCHES = 100  # at once; further names wait for their turn
# Seconds of silence after which it fetches a missing ending. The first comes before `SILENCE`, so
# that a broker that has stopped answering is not mistaken for a dead producer.
REFETCH_AFTER = (2 * HEARTBEAT, 3 * SILENCE, 7 * SILENCE)


class NameFetcher:
    def __init__(self, views: ViewTable, channels: Sequence[str]) -> None:
        self.queued: dict[str, None] = {}  # names, in order
        self.timed: set[str] = set()  # names whose silence is being timed
        self.checked_at = -math.inf
        self._views, self._channels = views, tuple(each for each in channels if "+" not in each)
        self._fetching: set[str] = set()

    def awaits(self, name: str) -> bool:
        return name in self.queued or name in self._fetching

    def fetch_first(self, name: str) -> None:
        self.queued = {name: None} | self.queued

    def on_connection(self) -> None:
        views = self._views
        self.queued = {name: None for name, view in views.items() if view.result_is_missing}
        self._fetching, self.timed = set(), set(views)

    def on_fetched(self, fetch: Fetch) -> None:
        if fetch.channels == self._channels:
            self._fetching.discard(fetch.name)
            if view := self._views.get(fetch.name):
                view.on_fetched()
                self._views.version += 1

    def check_silences(self, now: float) -> None:
        for name in list(self.timed):
            if (view := self._views.get(name)) is None:
                self.timed.remove(name)
                continue
            self._views.version += view.check_silence(now)
            if not view.ending_is_missing:
                if view.presence == "gone":
                    self.timed.remove(name)
            elif any(self.checked_at < view.heard_at + wait <= now for wait in REFETCH_AFTER):
                self.queued[name] = None
            elif now > view.heard_at + REFETCH_AFTER[-1]:
                self.timed.remove(name)
        self.checked_at = now

    def start_fetches(self) -> list[Fetch]:
        fetches = []
        for name in list(islice(self.queued, MAX_FETCHES - len(self._fetching))):
            del self.queued[name]
            if name not in self._fetching and (view := self._views.get(name)):
                self._fetching.add(name)
                view.awaits_broker = True
                fetches.append(Fetch(name, self._channels))
        return fetches
