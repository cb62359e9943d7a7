"""Reads a run's rounds in order and verified, from live messages and from the log's pages.

A `Cursor` is a consumer's offset in a run. It accepts only the next round, and only if the running
checksum matches, so a duplicate, a gap or a damaged round can never reach a total. Messages that
arrive early wait in a buffer. When the cursor knows of rounds that it lacks, it fetches the log
pages that hold them. Scorers and viewers both catch up this way.
"""

import math
from collections import OrderedDict
from collections.abc import Iterable
from itertools import islice

from rps_core.protocol.messages import PAGE, Page, Round
from rps_core.protocol.role import Connection, Fetch, Fetched, Junk
from rps_core.protocol.rules import CODES, checksum
from rps_core.protocol.timing import HEARTBEAT, WINDOW
from rps_core.protocol.topics import page_channel

PAGES_PER_FETCH = 40  # 25 KB, which is the most that a slow link ever has to drain
MAX_FAILURES = 10  # failed fetches in a row, about four seconds, before pages count as missing
MAX_EARLY = 2 * WINDOW  # messages buffered behind a gap; beyond this the oldest is dropped


def pages_for(rounds: int) -> int:
    return -(-rounds // PAGE)


class Fetcher:
    """Allows one fetch of pages at a time, and backs off while fetches fail."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.pending: Fetch | None = None
        self._failures = 0
        self._started_at = self._due_at = -math.inf

    @property
    def exhausted(self) -> bool:
        return self._failures >= MAX_FAILURES

    @property
    def due_at(self) -> float:
        return math.inf if self.pending else self._due_at

    def start(self, numbers: Iterable[int], now: float, limit: int | None = None) -> Fetch:
        """Fetch the first of these pages: up to `limit`, or only one while they seem missing."""
        first_few = islice(numbers, 1 if self.exhausted else limit or PAGES_PER_FETCH)
        self.pending, self._started_at = Fetch(self.name, tuple(map(page_channel, first_few))), now
        return self.pending

    def finish(self, succeeded: bool) -> None:
        self.pending = None
        self._failures = 0 if succeeded else min(self._failures + 1, MAX_FAILURES)
        backoff = 0 if succeeded else min(0.02 * 2**self._failures, HEARTBEAT)
        self._due_at = self._started_at + backoff

    def reset(self) -> None:
        self.pending, self._failures = None, 0


class Cursor:
    """Accepts round n only after round n-1, and only if its checksum matches."""

    def __init__(self, name: str, junk: Junk) -> None:
        self.round = self.checksum = 0  # the offset, and the running checksum there
        self.seen = 0  # the highest round that is known to have been sent
        self.from_log = self.duplicates = 0  # counts, for `delivery`
        self.fetcher = Fetcher(name)
        self._junk = junk
        self._early: OrderedDict[int, Round | Page] = OrderedDict()  # by their first round
        self._fetched_from = 0  # the offset when the pending fetch began

    @property
    def behind(self) -> bool:
        return self.seen > self.round

    def take(self, message: Round | Page, now: float) -> bytes:
        """Return the codes of the rounds that this message adds, and of any buffered behind it."""
        taken = self._take(message, now)
        while self._early and (early := self._early.pop(self.round + 1, None)):
            taken += self._take(early, now)
        if self.fetcher.pending and not self.behind:
            self.fetcher.finish(succeeded=True)  # a live page closed the gap; do not wait for more
        return taken

    def fetch(self, now: float) -> list[Fetch]:
        """Fetch the pages with the missing rounds, if that is due."""
        if not self.behind or now < self.fetcher.due_at:
            return []
        self._fetched_from = self.round
        return [self.fetcher.start(range(self.round // PAGE, pages_for(self.seen)), now)]

    def on_link_event(self, event: Connection | Fetched) -> None:
        if isinstance(event, Connection):
            self.fetcher.reset()
        elif event.fetch is self.fetcher.pending:
            self.fetcher.finish(succeeded=self.round > self._fetched_from)

    def _take(self, message: Round | Page, now: float) -> bytes:
        if isinstance(message, Round):
            first, codes = message.round, CODES[message.opponent, message.advice]
            self.duplicates += first <= self.round
        else:
            first, codes = message.first, message.codes.encode()
        last = first + len(codes) - 1
        self.seen = max(self.seen, last)
        if first > self.round + 1:
            self._early[first] = message
            if len(self._early) > MAX_EARLY:
                self._early.popitem(last=False)
            return b""
        if not (new := codes[self.round + 1 - first :]):
            return b""
        if checksum(new, self.checksum) != message.checksum:
            self._junk.note(self.fetcher.name, f"the checksum at round {last} does not fit", now)
            return b""
        self.round, self.checksum = last, message.checksum
        self.from_log += len(new) if isinstance(message, Page) else 0
        return new
