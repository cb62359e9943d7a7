"""Keeps a run's log on the broker correct.

The log is the rounds played so far, in retained pages of 500. A PUBACK does not prove that the
broker retained a page, and a restart can lose all of them. So each page is unverified until it has
been fetched back and found right, and a wrong or missing page is written again.

A page beyond the last round written is right only if it is absent. The same check therefore
removes what an earlier run left. Absence is slow to establish (see `subscriptions.py`), so
that check starts with the run, and goes on while the rounds are played.
"""

import math
from collections.abc import Iterable

from rps_core.protocol.cursor import PAGES_PER_FETCH, Fetcher, pages_for
from rps_core.protocol.messages import PAGE, Page
from rps_core.protocol.role import Connection, Effect, Event, Fetched
from rps_core.protocol.topics import Envelope, page_channel
from rps_simulator.guide import Guide

# At most this many old pages are cleared without being fetched first. More would fill the link's
# buffer. The ordinary check finds and removes the rest.
MAX_BLIND_REMOVALS = 4000
# Removed pages are checked in large batches, since the broker should have nothing to send for them.
REMOVALS_PER_FETCH = 1000


class LogWriter:
    """Writes one run's pages, fetches them back, and writes again those that are wrong."""

    def __init__(self, name: str, run: str, guide: Guide, written: int = 0) -> None:
        self.written = written  # how many rounds the log holds
        self.removed: set[int] = set()  # old pages that it found and removed
        self._name, self._run, self._guide = name, run, guide
        self._fetcher = Fetcher(name)
        self._unverified: set[int] = set()  # page numbers
        # What each page of the pending fetch should have held when that fetch began.
        self._expected: dict[int, Page | None] = {}
        self._found: dict[int, Page] = {}  # the unverified pages that the broker has delivered
        self.mark_all_unverified()

    @property
    def verified(self) -> bool:
        """Whether every page has been fetched back and found right."""
        return not self._unverified

    @property
    def refused(self) -> bool:
        """Whether the broker keeps failing to store a page, however often it is written."""
        return self._fetcher.exhausted

    @property
    def is_settled(self) -> bool:
        """Whether there is no reason to wait for the log: it is either verified or refused."""
        return self.verified or self.refused

    @property
    def wake_at(self) -> float:
        return math.inf if self.verified else self._fetcher.due_at

    def mark_unverified(self, numbers: Iterable[int]) -> None:
        """Have these pages fetched and checked, even if they were found right before."""
        self._unverified.update(numbers)

    def mark_all_unverified(self) -> None:
        """Have every written page checked, and two pages that should be absent.

        Those are the one after the written pages, and the one after the guide's end. If either
        exists, an earlier run has left pages behind.
        """
        self.mark_unverified([*range(pages_for(self.written) + 1), pages_for(len(self._guide))])

    def remove_old(self, rounds: int) -> list[Envelope]:
        """Remove the pages of an earlier run that sent this many rounds."""
        count = min(pages_for(rounds), MAX_BLIND_REMOVALS)
        self.mark_unverified([count])  # it may have written more than its last state says
        return [self._envelope(number) for number in range(count)]

    def write(self, rounds: int) -> list[Envelope]:
        """Extend the log to this many rounds, and return the pages that change."""
        if rounds <= self.written:
            return []
        numbers = range(self.written // PAGE, pages_for(rounds))
        self.written = rounds
        self.mark_unverified(numbers)
        if rounds == len(self._guide):  # nobody can repair the log after this run ends
            self.mark_unverified(range(pages_for(rounds)))
        return [self._envelope(number) for number in numbers]

    def rewrite_unverified(self) -> list[Envelope]:
        """Return the unverified pages, for a run that ends with no time to check them."""
        return [self._envelope(number) for number in sorted(self._unverified) if self._page(number)]

    def receive(self, event: Event, now: float) -> list[Envelope]:
        """Collect the fetched pages. Return the messages that correct or remove wrong ones."""
        match event:
            case Envelope(message=Page() as page, stored=True) if page.number in self._unverified:
                self._found[page.number] = page
            case Envelope(message=Page() as page, stored=True) if not self._page(page.number):
                self.removed.add(page.number)  # this old page arrived after its fetch had ended
                return [self._envelope(page.number)]
            case Fetched(fetch) if fetch is self._fetcher.pending:
                return self._repair()
            case Connection(up=True):
                # The broker may have lost everything. It may also hang up on each page, so the
                # interrupted fetch counts as a failure.
                self._fetcher.finish(succeeded=False)
                self._found.clear()
                self.mark_all_unverified()
        return []

    def tick(self, now: float) -> list[Effect]:
        """Return the next fetch of unverified pages, if one is due.

        Pages that it has removed come last, since it is slow to confirm that a page is absent.
        """
        if now < self.wake_at:
            return []
        numbers = sorted(number for number in self._unverified if not self._is_removed(number))
        if numbers:
            fetch = self._fetcher.start(numbers, now)
        else:
            numbers = sorted(self._unverified)
            fetch = self._fetcher.start(numbers, now, REMOVALS_PER_FETCH)
        self._expected = {each: self._page(each) for each in numbers[: len(fetch.channels)]}
        return [fetch]

    def _is_removed(self, number: int) -> bool:
        """Whether an old page with this number was removed, and this run has not written it."""
        return number in self.removed and self._page(number) is None

    def _repair(self) -> list[Envelope]:
        """Compare what the fetch delivered with the guide, and write the wrong pages again."""
        wrong, newly_removed = [], []
        for number, expected in self._expected.items():
            found, current = self._found.pop(number, None), self._page(number)
            if found == current:
                self._unverified.remove(number)
            elif found != expected:  # otherwise it was right, but has grown since
                wrong.append(number)
                if current is None and number not in self.removed:
                    newly_removed.append(number)
        self.removed.update(newly_removed)
        # A fetch counts as failed if its first page is wrong. Finding an old page for the first
        # time is progress, though, and does not suggest that the broker refuses our writes.
        first = min(self._expected)
        self._fetcher.finish(succeeded=first not in wrong or first in newly_removed)
        if wrong:  # lost pages and old pages tend to be consecutive, so check the next ones too
            following = range(wrong[-1] + 1, wrong[-1] + 1 + PAGES_PER_FETCH)
            self.mark_unverified(n for n in following if newly_removed or self._page(n))
        return [self._envelope(number) for number in wrong]

    def _page(self, number: int) -> Page | None:
        """Return what this page should hold now, or None if it should be absent."""
        start, end = number * PAGE, min((number + 1) * PAGE, self.written)
        if start >= end:
            return None
        codes = self._guide.codes[start:end].decode()
        return Page(run=self._run, first=start + 1, codes=codes, checksum=self._guide.checksum(end))

    def _envelope(self, number: int) -> Envelope:
        """Return the message that writes this page, or that clears it if it should be absent."""
        return Envelope(self._name, page_channel(number), self._page(number))
