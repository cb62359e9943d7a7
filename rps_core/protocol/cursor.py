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

PAGES_PER_FETCH = 40  # about 25 KB, so that one fetch does not occupy a slow link for long
MAX_FAILURES = 10  # failed fetches in a row, about four seconds, before pages count as missing
BACKOFF_BASE = 0.02  # seconds; each failed fetch doubles this wait, up to `HEARTBEAT`
MAX_EARLY = 2 * WINDOW  # messages buffered behind a gap; beyond this the oldest is dropped


def pages_for(rounds: int) -> int:
    """Return how many pages of the log this many rounds take. The last may be partly filled."""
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
        """Whether so many fetches have failed in a row that the pages count as missing."""
        return self._failures >= MAX_FAILURES

    @property
    def due_at(self) -> float:
        """The earliest time for the next fetch. It is infinite while one is pending."""
        return math.inf if self.pending else self._due_at

    def start(self, numbers: Iterable[int], now: float, limit: int | None = None) -> Fetch:
        """Return a fetch of the first `limit` of these pages, or of only one while `exhausted`."""
        if self.exhausted:
            limit = 1
        first_few = islice(numbers, limit or PAGES_PER_FETCH)
        self.pending = Fetch(self.name, tuple(map(page_channel, first_few)))
        self._started_at = now
        return self.pending

    def finish(self, succeeded: bool) -> None:
        """End the pending fetch, and set when the next may start."""
        self.pending = None
        if succeeded:
            self._failures = 0
            self._due_at = self._started_at
        else:
            self._failures = min(self._failures + 1, MAX_FAILURES)
            self._due_at = self._started_at + min(BACKOFF_BASE * 2**self._failures, HEARTBEAT)

    def reset(self) -> None:
        """Forget the pending fetch and the failures."""
        self.pending, self._failures = None, 0


class Cursor:
    """Accepts round n only after round n-1, and only if its checksum matches."""

    def __init__(self, name: str, junk: Junk) -> None:
        self.round = 0  # the offset: the last round that was accepted
        self.checksum = 0  # the running checksum at that round
        self.seen = 0  # the highest round that is known to have been sent
        self.from_log = 0  # how many rounds were accepted from pages
        self.duplicates = 0  # how many live rounds came after they had been accepted
        self.fetcher = Fetcher(name)
        self._junk = junk
        self._early: OrderedDict[int, Round | Page] = OrderedDict()  # by their first round
        self._fetched_from = 0  # the offset when the pending fetch began

    @property
    def behind(self) -> bool:
        """Whether rounds are known to have been sent that the cursor has not accepted."""
        return self.seen > self.round

    def take(self, message: Round | Page, now: float) -> bytes:
        """Advance over a message's new rounds, and any buffered ones that follow them.

        Return the codes of those rounds. There are none if the message is early, old or damaged.
        """
        taken = self._take_one(message, now)
        while self._early and (early := self._early.pop(self.round + 1, None)):
            taken += self._take_one(early, now)
        if self.fetcher.pending and not self.behind:
            self.fetcher.finish(succeeded=True)  # a live page closed the gap; do not wait for more
        return taken

    def fetch(self, now: float) -> list[Fetch]:
        """Return a fetch of the pages with the missing rounds, if one is due."""
        if not self.behind or now < self.fetcher.due_at:
            return []
        self._fetched_from = self.round
        return [self.fetcher.start(range(self.round // PAGE, pages_for(self.seen)), now)]

    def on_link_event(self, event: Connection | Fetched) -> None:
        """End the pending fetch when it completes, or when the connection changes.

        A completed fetch has succeeded if the offset has advanced since it began.
        """
        if isinstance(event, Connection):
            self.fetcher.reset()
        elif event.fetch is self.fetcher.pending:
            self.fetcher.finish(succeeded=self.round > self._fetched_from)

    def _take_one(self, message: Round | Page, now: float) -> bytes:
        """Return the codes that this message adds at the offset. Buffer it if it is early."""
        if isinstance(message, Round):
            first, codes = message.round, CODES[message.opponent, message.advice]
            if first <= self.round:
                self.duplicates += 1
        else:
            first, codes = message.first, message.codes.encode()
        last = first + len(codes) - 1
        self.seen = max(self.seen, last)
        if first > self.round + 1:
            self._early[first] = message
            if len(self._early) > MAX_EARLY:
                self._early.popitem(last=False)
            return b""
        new = codes[self.round + 1 - first :]
        if not new:
            return b""
        if checksum(new, self.checksum) != message.checksum:
            self._junk.note(self.fetcher.name, f"the checksum at round {last} does not fit", now)
            return b""
        self.round, self.checksum = last, message.checksum
        if isinstance(message, Page):
            self.from_log += len(new)
        return new
